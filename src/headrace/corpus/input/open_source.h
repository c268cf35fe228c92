#pragma once

// Corpora of speech, or of videos and images, as people keep them:
//
//   auto source = open_source({"shards/{000..099}.tar"}, {.rank = 0, .world = 4});
//   while (auto row = source->next()) run(std::move(*row));

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/corpus/input/names.h"
#include "headrace/corpus/output/id_set.h"
#include "headrace/corpus/source.h"

namespace headrace {

struct SourceOptions {
  MediaKind kind = MediaKind::speech;

  // Columns of a Parquet table, or keys of a manifest. Each is found by convention if empty.
  std::string id_column;
  std::string media_column;
  std::string reference_column;  // only speech has a reference

  std::vector<std::string> media_from;  // further places in which rows may name files: see locate()

  std::optional<int64_t> limit;  // the first rows of the whole input, before sharding
  int rank = 0;
  int world = 1;

  bool keep_columns = false;  // fill Row::columns
};

// A source that can go on from what an output folder holds.
class Corpus : public Source {
 public:
  // Where the input lies, for the job record.
  [[nodiscard]] virtual std::set<std::string> roots() const = 0;

  // Both come before the first row, if at all. `ids` shares the pump's set, so the rows are to be admitted in the
  // thread that reads them. One that the set will turn away may come without its media.
  virtual void resume(IdSet ids, std::set<std::string> known_roots) = 0;
  virtual void recheck_error(std::string_view id, bool withdrawn) = 0;

  // After the last row: those rechecked errors that are known by a place where nothing is wrong any more.
  [[nodiscard]] virtual std::vector<std::string> mended_places() const = 0;
};

// Each input is a file, a folder or a pattern. The source gives only the rows of shard `rank` within `limit`, and logs
// what it passes over. An input that is named twice gives its ids twice; different inputs never share an id.
// Throws UsageError for an input that is missing or empty, and for a column that it lacks.
std::unique_ptr<Corpus> open_source(const std::vector<std::string>& inputs, const SourceOptions& options);

}  // namespace headrace

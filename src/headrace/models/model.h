#pragma once

#include <memory>

#include "headrace/checkpoint/checkpoint.h"
#include "headrace/kernels/device.h"
#include "headrace/models/request.h"
#include "headrace/models/session.h"

namespace headrace {

struct Precisions {
  Precision decoder = Precision::int8;
  Precision encoder = Precision::int8;
};

// A loaded checkpoint of some family. Safe from several threads.
class Model {
 public:
  virtual ~Model() = default;

  [[nodiscard]] virtual const Network& network() const = 0;
  [[nodiscard]] virtual size_t weight_bytes() const = 0;

  [[nodiscard]] virtual Abilities abilities() const = 0;
  // A token's bytes. Empty for a mark.
  [[nodiscard]] virtual std::string spelling(int token) const = 0;
  // Throws UsageError for options that this model cannot honour.
  virtual void check(const RequestOptions& options) const = 0;
  // The request's media is read before this returns.
  virtual Future<Reply> answer(Request request, Session& session) const = 0;
};

struct Family {
  std::string_view model_type;  // as in config.json
  std::unique_ptr<Model> (*load)(const Checkpoint&, const Device&, const Precisions&);
  bool proven = false;  // whether we have run any of its real checkpoints
};

// Throws UsageError if we do not implement the config's model type.
const Family& family_of(const Config& config);

}  // namespace headrace

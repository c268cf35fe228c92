#include "headrace/measure/stages/decode_speed.h"

#include <algorithm>
#include <atomic>
#include <future>

#include "headrace/base/input_file.h"
#include "headrace/base/signals.h"
#include "headrace/base/system.h"
#include "headrace/corpus/input/ids.h"
#include "headrace/corpus/input/loose_file.h"
#include "headrace/corpus/input/table.h"
#include "headrace/corpus/input/tar.h"
#include "headrace/measure/stages/page_cache.h"
#include "headrace/measure/stages/read_speed.h"
#include "headrace/media/audio_decoder.h"
#include "headrace/media/visual.h"

namespace headrace {
namespace {

// As in a job, a larger member is left for its decoder to read by ranges.
constexpr uint64_t kMostFetchedBytes = 64 << 20;

void heed_interrupt() {
  if (DeferredInterrupt::requested()) throw Cancelled();
}

Decoded decode_sound(const Media& media) {
  ByteStream bytes(media);
  const std::unique_ptr<AudioDecoder> decoder = open_audio_decoder(bytes);
  double seconds = 0;
  while (const std::optional<AudioBlock> block = decoder->next()) {
    heed_interrupt();
    if (block->rate <= 0) throw RowError("{} claims a sample rate of {} Hz", media.name, block->rate);
    seconds += static_cast<double>(block->samples.size()) / block->rate;
  }
  bytes.check();
  if (seconds == 0 && decoder->damaged()) throw RowError("nothing of {} can be decoded", media.name);
  return {.samples = 1, .damaged = decoder->damaged() ? 1 : 0, .audio_seconds = seconds};
}

Decoded decode_pictures(const Visual& visual) {
  if (visual.still) return {.samples = 1, .frames = 1};
  int64_t frames = 0;
  for (; visual.video->next(); ++frames) heed_interrupt();
  return {.samples = 1,
          .damaged = visual.video->damaged() ? 1 : 0,
          .video_seconds = visual.video->duration(),
          .frames = frames};
}

Decoded decode_sample(const Media& media, const DecodeOptions& options) {
  if (options.media == DecodedMedia::audio) return decode_sound(media);
  if (options.media == DecodedMedia::video) return decode_pictures(open_visual(media, options.frames));
  if (kind_of(media.name, MediaKind::visual) != FileKind::media) return decode_sound(media);
  Visual visual;
  try {
    visual = open_visual(media, options.frames);
  } catch (const RowError&) {
    return decode_sound(media);  // a .webm or an .mp4 often holds nothing else
  }
  return decode_pictures(visual);
}

// The samples of one shard. On a mount or in a bucket, a tar is opened once and read in order.
class Shard {
 public:
  Shard(Entry entry, MediaKind media) : entry_(std::move(entry)), options_{.kind = media} {
    entry_.may_have_transcript = false;
    if (entry_.kind == FileKind::tar) {
      reader_ = open_tar(entry_, options_).reader;
      far_ = disk_of(entry_.path()) != Disk::local;
    } else {
      reader_ = entry_.kind == FileKind::parquet ? read_table(entry_, options_) : read_loose_file(entry_);
    }
  }

  // Throws RowError for a sample that cannot be read, and can go on after it.
  std::optional<Media> next() {
    std::optional<FoundRow> found = reader_->next();
    if (!found) return std::nullopt;
    if (found->row.error) throw RowError("{}", *found->row.error);
    Media& media = found->row.media;
    if (found->lent) media.bytes = std::make_shared<const std::string>(*found->lent);
    const auto* range = std::get_if<FileRange>(&media.bytes);
    if (far_ && range != nullptr && range->size && *range->size <= kMostFetchedBytes) {
      media.bytes = fetch(range->offset, *range->size);
    }
    return std::move(media);
  }

 private:
  std::shared_ptr<const std::string> fetch(uint64_t offset, uint64_t size) {
    if (!file_) file_.emplace(entry_.path(), entry_.known_size());
    auto bytes = std::make_shared<std::string>(size, '\0');
    file_->read_at(offset, std::as_writable_bytes(std::span(*bytes)));
    return bytes;
  }

  Entry entry_;
  SourceOptions options_;
  std::unique_ptr<RowReader> reader_;
  bool far_ = false;
  std::optional<InputFile> file_;
};

Decoded decode_shard(const Entry& entry, const DecodeOptions& options, int64_t most = INT64_MAX) {
  Decoded decoded;
  Shard shard(entry, kind_of(options.media));
  while (decoded.samples + decoded.failed < most) {
    heed_interrupt();
    try {
      const std::optional<Media> media = shard.next();
      if (!media) break;
      decoded += decode_sample(*media, options);
    } catch (const RowError& error) {
      decoded += {.failed = 1, .first_error = escape_invalid_utf8(error.what())};
    }
  }
  return decoded;
}

std::optional<double> settle_cache(const std::vector<Entry>& shards, bool cold) {
  const auto in_bucket = [](const Entry& shard) { return disk_of(shard.path()) == Disk::bucket; };
  for (const Entry& shard : shards) {
    heed_interrupt();
    if (in_bucket(shard)) continue;
    if (cold) {
      evict_from_cache(shard.path());
    } else if (cached_share(shard.path()) != 1) {
      time_read(shard, false);
    }
  }
  double bytes = 0;
  double cached = 0;
  for (const Entry& shard : shards) {
    const std::optional<double> share = in_bucket(shard) || shard.listed_size == 0 ? 0 : cached_share(shard.path());
    if (!share) return std::nullopt;
    bytes += static_cast<double>(shard.listed_size);
    cached += *share * static_cast<double>(shard.listed_size);
  }
  return cached / std::max(bytes, 1.0);
}

}  // namespace

MediaKind kind_of(DecodedMedia media) { return media == DecodedMedia::video ? MediaKind::visual : MediaKind::speech; }

Decoded& Decoded::operator+=(const Decoded& more) {
  samples += more.samples;
  damaged += more.damaged;
  failed += more.failed;
  if (first_error.empty()) first_error = more.first_error;
  audio_seconds += more.audio_seconds;
  video_seconds += more.video_seconds;
  frames += more.frames;
  return *this;
}

DecodeRun time_decoding(const std::vector<Entry>& shards, int workers, const DecodeOptions& options) {
  DecodeRun run = {.cached_share = settle_cache(shards, options.cold)};
  // Added up in the shards' order, so that every count of workers gets the very same hours.
  std::vector<Decoded> decoded(shards.size());
  std::atomic<size_t> taken = 0;
  const auto work = [&] {
    try {
      for (size_t at = taken++; at < shards.size(); at = taken++) decoded[at] = decode_shard(shards[at], options);
    } catch (...) {
      taken = shards.size();
      throw;
    }
  };
  const Stopwatch clock;
  std::vector<std::future<void>> threads(std::min<size_t>(workers, shards.size()));
  for (std::future<void>& thread : threads) thread = std::async(std::launch::async, work);
  for (std::future<void>& thread : threads) thread.get();
  run.seconds = clock.seconds();
  for (const Decoded& shard : decoded) run.decoded += shard;
  return run;
}

void warm_decoder(const Entry& shard, const DecodeOptions& options) { decode_shard(shard, options, 1); }

}  // namespace headrace

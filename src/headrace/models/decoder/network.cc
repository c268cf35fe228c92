#include "headrace/models/decoder/network.h"

namespace headrace::decoder {

Tensor DecoderNetwork::encoding_of(Step& step, const MediaRun& run) const {
  const PlacedMedia& media = *run.media;
  if (const MediaCache::Rows known = run.reuse ? seen_.find(media.hash) : nullptr) {
    return step.upload(*known, static_cast<int>(known->size()) / media.rows);
  }
  const Tensor rows = media.input.pictures.empty() ? senses_.hearing->encode(step, media.input.sound)
                                                   : senses_.vision->encode(step, media.input.pictures);
  if (run.reuse) seen_.keep(media.hash, step.download(rows));
  return rows;
}

std::vector<Tensor> DecoderNetwork::insert_media(Step& step, const Batch& batch, const Tensor& x) const {
  std::vector<Tensor> deep;
  for (const MediaRun& run : batch.media) {
    const int layers = run.media->input.pictures.empty() ? 0 : senses_.vision->deep_layers();
    deep.push_back(layers > 0 ? step.zeros(run.rows, layers * x.cols) : Tensor());
    const auto scope = step.scope();
    const Tensor rows = encoding_of(step, run).slice(run.skipped, run.rows);
    step.copy_rows(rows.columns(0, x.cols), x.slice(run.first_row, run.rows));
    if (layers > 0) step.copy_rows(rows.columns(x.cols, layers * x.cols), deep.back());
  }
  return deep;
}

void DecoderNetwork::add_deep_media(Step& step, const Batch& batch, std::span<const Tensor> deep, int layer,
                                    const Tensor& x) {
  for (size_t at = 0; at < deep.size(); ++at) {
    if (layer * x.cols >= deep[at].cols) continue;
    step.add(deep[at].columns(layer * x.cols, x.cols), x.slice(batch.media[at].first_row, deep[at].rows));
  }
}

}  // namespace headrace::decoder

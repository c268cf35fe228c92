#include "headrace/media/encode.h"

extern "C" {
#include <libswscale/swscale.h>
}

#include <algorithm>
#include <cmath>

#include "headrace/base/error.h"
#include "headrace/media/container.h"

namespace headrace {
namespace {

// On FFmpeg's scale, from 1 (finest) to 31.
constexpr int kQuantiser = 3;

void must(int status) {
  if (status < 0) throw RowError("a picture cannot be encoded: {}", av_reason(status));
}

// Neither of the codecs holds a frame back.
class Encoder {
 public:
  Encoder(AVCodecID id, int width, int height, int rate)
      : codec_(av_own(avcodec_alloc_context3(avcodec_find_encoder(id)))),
        scaler_(sws_alloc_context(), [](SwsContext* scaler) { sws_free_context(&scaler); }) {
    if (!scaler_) throw std::bad_alloc();
    scaler_->threads = 1;
    scaler_->flags = SWS_BICUBIC | SWS_ACCURATE_RND;
    const bool jpeg = id == AV_CODEC_ID_MJPEG;
    codec_->width = width;
    codec_->height = height;
    codec_->pix_fmt = AV_PIX_FMT_YUV420P;
    codec_->color_range = jpeg ? AVCOL_RANGE_JPEG : AVCOL_RANGE_MPEG;
    codec_->time_base = {1, rate};
    codec_->thread_count = 1;
    codec_->flags |= AV_CODEC_FLAG_QSCALE | (jpeg ? 0 : AV_CODEC_FLAG_GLOBAL_HEADER);
    codec_->global_quality = kQuantiser * FF_QP2LAMBDA;
    must(avcodec_open2(codec_.get(), nullptr, nullptr));
  }

  [[nodiscard]] const AVCodecContext& codec() const { return *codec_; }

  AvPointer<AVPacket> encode(const Picture& picture) {
    const AvPointer<AVFrame> rgb = blank(AV_PIX_FMT_RGB24, picture.width, picture.height);
    const ptrdiff_t row = ptrdiff_t{3} * picture.width;
    for (ptrdiff_t y = 0; y < picture.height; ++y) {
      std::copy_n(&picture.rgb[y * row], row, rgb->data[0] + y * rgb->linesize[0]);
    }
    const AvPointer<AVFrame> frame = blank(codec_->pix_fmt, codec_->width, codec_->height);
    frame->color_range = codec_->color_range;
    frame->colorspace = AVCOL_SPC_BT470BG;
    must(sws_scale_frame(scaler_.get(), frame.get(), rgb.get()));
    frame->quality = codec_->global_quality;
    frame->pts = count_++;
    must(avcodec_send_frame(codec_.get(), frame.get()));
    AvPointer<AVPacket> packet = av_own(av_packet_alloc());
    must(avcodec_receive_packet(codec_.get(), packet.get()));
    return packet;
  }

 private:
  static AvPointer<AVFrame> blank(AVPixelFormat format, int width, int height) {
    AvPointer<AVFrame> frame = av_own(av_frame_alloc());
    frame->format = format;
    frame->width = width;
    frame->height = height;
    if (av_frame_get_buffer(frame.get(), 0) < 0) throw std::bad_alloc();
    return frame;
  }

  AvPointer<AVCodecContext> codec_;
  std::shared_ptr<SwsContext> scaler_;
  int64_t count_ = 0;
};

void free_muxer(AVFormatContext* format) {
  uint8_t* bytes = nullptr;
  avio_close_dyn_buf(format->pb, &bytes);
  av_free(bytes);
  avformat_free_context(format);
}

}  // namespace

std::string jpeg_of(const Picture& picture, int longest_edge) {
  const double scale = std::min(1.0, static_cast<double>(longest_edge) / std::max(picture.width, picture.height));
  const auto scaled = [&](int edge) { return std::max(1, static_cast<int>(std::lround(edge * scale))); };
  const AvPointer<AVPacket> packet =
      Encoder(AV_CODEC_ID_MJPEG, scaled(picture.width), scaled(picture.height), 1).encode(picture);
  return {packet->data, packet->data + packet->size};
}

std::string mp4_of(std::span<const Picture> frames, int rate) {
  Encoder encoder(AV_CODEC_ID_MPEG4, frames[0].width, frames[0].height, rate);
  AVFormatContext* format = nullptr;
  must(avformat_alloc_output_context2(&format, nullptr, "mp4", nullptr));
  const std::unique_ptr<AVFormatContext, decltype(&free_muxer)> owner(format, free_muxer);
  must(avio_open_dyn_buf(&format->pb));
  AVStream* stream = avformat_new_stream(format, nullptr);
  if (stream == nullptr) throw std::bad_alloc();
  must(avcodec_parameters_from_context(stream->codecpar, &encoder.codec()));
  stream->time_base = encoder.codec().time_base;
  must(avformat_write_header(format, nullptr));
  for (const Picture& frame : frames) {
    const AvPointer<AVPacket> packet = encoder.encode(frame);
    packet->duration = 1;
    av_packet_rescale_ts(packet.get(), encoder.codec().time_base, stream->time_base);
    must(av_write_frame(format, packet.get()));
  }
  must(av_write_trailer(format));
  uint8_t* bytes = nullptr;
  const int size = avio_get_dyn_buf(format->pb, &bytes);
  return {bytes, bytes + size};
}

}  // namespace headrace

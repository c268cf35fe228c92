#include "headrace/corpus/buckets/arrow_file.h"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>

#include <algorithm>

#include "headrace/corpus/output/arrow_support.h"

namespace headrace {
namespace {

class ArrowFile final : public arrow::io::RandomAccessFile {
 public:
  explicit ArrowFile(std::unique_ptr<InputFile> file)
      : file_(std::move(file)), size_(static_cast<int64_t>(file_->size())) {}

  arrow::Result<int64_t> GetSize() override { return size_; }
  [[nodiscard]] arrow::Result<int64_t> Tell() const override { return position_; }
  [[nodiscard]] bool closed() const override { return false; }
  arrow::Status Close() override { return arrow::Status::OK(); }

  arrow::Status Seek(int64_t position) override {
    position_ = std::clamp<int64_t>(position, 0, size_);
    return arrow::Status::OK();
  }

  arrow::Result<int64_t> Read(int64_t count, void* out) override {
    count = within(count);
    try {
      file_->read_at(position_, std::span(static_cast<std::byte*>(out), count));
    } catch (const MissingFile& error) {
      return arrow::Status::IOError(error.what());
    }
    position_ += count;
    return count;
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t count) override {
    ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> buffer, arrow::AllocateBuffer(within(count), memory_pool()));
    ARROW_RETURN_NOT_OK(Read(buffer->size(), buffer->mutable_data()));
    return buffer;
  }

 private:
  [[nodiscard]] int64_t within(int64_t count) const { return std::clamp<int64_t>(count, 0, size_ - position_); }

  std::unique_ptr<InputFile> file_;
  int64_t size_;
  int64_t position_ = 0;
};

}  // namespace

std::shared_ptr<arrow::io::RandomAccessFile> arrow_file(std::unique_ptr<InputFile> file) {
  return std::make_shared<ArrowFile>(std::move(file));
}

}  // namespace headrace

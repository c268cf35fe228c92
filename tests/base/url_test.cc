#include "headrace/base/url.h"

#include <gtest/gtest.h>

#include "base/memory_files.h"
#include "headrace/base/input_file.h"

namespace headrace {
namespace {

TEST(Url, AFileUrlIsAPathAndABucketsKeyIsLeftAsItIs) {
  EXPECT_EQ(plain_name("file:///a%20b/100%.wav"), "/a b/100%.wav");
  EXPECT_EQ(plain_name("file://localhost/a"), "/a");
  EXPECT_EQ(plain_name("S3://films/A%20b/"), "s3://films/A%20b");
  EXPECT_FALSE(is_url("notes/s3://a"));
  EXPECT_EQ(bucket_of("hf://buckets/me/films/a/b.mp4"), "hf://buckets/me/films");
}

TEST(Url, ARowMayNameFilesOfItsOwnBucketAndOfThePlacesThatAreAllowed) {
  const std::vector<std::string> allowed{"s3://more/clips/", "/data"};
  EXPECT_EQ(locate("s3://films/lists", "../a.wav", {}), "s3://films/a.wav");
  EXPECT_EQ(locate("s3://films/lists", "s3://films/b/a.wav", {}), "s3://films/b/a.wav");
  EXPECT_EQ(locate("s3://films/lists", "/data/a.wav", allowed), "/data/a.wav");
  EXPECT_EQ(locate("/home", "s3://more/clips/a.wav", allowed), "s3://more/clips/a.wav");
  EXPECT_EQ(locate("/home", "/elsewhere/a.wav", {}), "/elsewhere/a.wav");
  for (const char* name : {"s3://films-2/a.wav", "s3://more/clips-2/a.wav", "s3://more/clips/../a.wav", "/home/a.wav",
                           "file:///data/../home/a.wav", "https://example.invalid/a.wav"}) {
    EXPECT_THROW(locate("s3://films/lists", name, allowed), RowError) << name;
  }
  EXPECT_THROW(locate("hf://buckets/me/films", "../other/a.wav", {}), RowError);
  EXPECT_THROW(locate("/home", "s3://films/a.wav", {}), RowError);
}

TEST(InputFile, AUrlThatIsReadInOrderTakesFewRequestsOfBoundedSize) {
  const std::string whole = counting_bytes(24 << 20);
  const auto files = MemoryFiles::serve({{"mem://a/long", whole}});
  InputFile file("mem://a/long");
  std::string piece(1000, '\0');
  for (size_t offset = 0; offset + piece.size() <= whole.size(); offset += 7001) {
    file.read_at(offset, std::as_writable_bytes(std::span(piece)));
    ASSERT_EQ(piece, whole.substr(offset, piece.size()));
  }
  EXPECT_LE(files->reads().size(), 6);
  EXPECT_EQ(std::ranges::max(files->reads()), 8 << 20);

  file.read_at(5, std::as_writable_bytes(std::span(piece)));
  EXPECT_EQ(piece, whole.substr(5, piece.size()));
  EXPECT_THROW(file.read_at(whole.size() - 1, std::as_writable_bytes(std::span(piece))), MissingFile);
  EXPECT_THROW(InputFile("mem://a/absent"), MissingFile);
}

}  // namespace
}  // namespace headrace

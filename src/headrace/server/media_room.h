#pragma once

#include <cstdint>
#include <list>
#include <mutex>

#include "headrace/server/client.h"

namespace headrace::server {

// The prepared pictures that a model's requests may hold between them. At 0.8 MB each, they come to about 1 GB.
inline constexpr int kMostPictures = 1280;
// A still in tiles, and as a whole.
inline constexpr int kPicturesOfStill = 17;
// The spectrogram of the most sound that a request may have.
inline constexpr int kPicturesOfSound = 40;

struct MediaNeeds {
  int64_t pictures = 0;    // the most that its frames and stills can come to
  bool downloads = false;  // it also holds what it fetches
};

// Bounds the memory of media. Requests get their room in order of arrival. Safe from any thread.
class MediaRoom {
  struct Claim {
    int64_t pictures = 0;
    Client* client = nullptr;
    bool granted = false;
  };

 public:
  // The room of one request, for as long as it lives.
  class Hold {
   public:
    // Waits for it. Throws HttpError if it is more than there is, and Cancelled if the client hangs up.
    Hold(MediaRoom& room, const MediaNeeds& needs, Client& client);
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold() { room_.leave(claim_); }

   private:
    MediaRoom& room_;
    Claim claim_;
  };

 private:
  void join(Claim& claim);
  void leave(Claim& claim);
  [[nodiscard]] bool granted(const Claim& claim);
  void grant();

  std::mutex mutex_;
  int64_t free_ = kMostPictures;
  std::list<Claim*> waiting_;
};

}  // namespace headrace::server

#pragma once

#include <vector>

namespace headrace {

// Waits for many sockets, at a cost that depends only on those that are ready. Only wake() may be called from another
// thread.
class Poller {
 public:
  struct Interest {
    int socket = -1;
    bool input = false;  // a broken connection counts as both
    bool output = false;
  };

  Poller();
  Poller(const Poller&) = delete;
  Poller& operator=(const Poller&) = delete;
  ~Poller();

  void watch(const Interest& interest) const;
  void forget(int socket) const;

  // Empty if the time ran out or wake() was called.
  [[nodiscard]] std::vector<Interest> wait(double seconds) const;
  // Ends the wait that is under way, or else the next.
  void wake() const;

 private:
  int descriptor_;
  int bell_;
};

}  // namespace headrace

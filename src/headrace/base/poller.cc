#include "headrace/base/poller.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <cstring>

#include "headrace/base/error.h"

namespace headrace {

Poller::Poller() : descriptor_(epoll_create1(EPOLL_CLOEXEC)), bell_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
  if (descriptor_ < 0 || bell_ < 0) {
    const int failure = errno;
    close(descriptor_);
    close(bell_);
    throw Error("cannot wait for connections: {}", std::strerror(failure));
  }
  watch({.socket = bell_, .input = true});
}

Poller::~Poller() {
  close(descriptor_);
  close(bell_);
}

void Poller::watch(const Interest& interest) const {
  epoll_event event = {.events = (interest.input ? EPOLLIN : 0U) | (interest.output ? EPOLLOUT : 0U),
                       .data = {.fd = interest.socket}};
  if (epoll_ctl(descriptor_, EPOLL_CTL_ADD, interest.socket, &event) != 0) {
    epoll_ctl(descriptor_, EPOLL_CTL_MOD, interest.socket, &event);
  }
}

void Poller::forget(int socket) const { epoll_ctl(descriptor_, EPOLL_CTL_DEL, socket, nullptr); }

std::vector<Poller::Interest> Poller::wait(double seconds) const {
  std::array<epoll_event, 256> events;
  const auto milliseconds = static_cast<int>(std::ceil(std::clamp(seconds, 0.0, 3600.0) * 1000));
  const int count = epoll_wait(descriptor_, events.data(), events.size(), milliseconds);
  std::vector<Interest> ready;
  for (int i = 0; i < count; ++i) {
    const int socket = events[i].data.fd;
    const uint32_t kinds = events[i].events;
    if (eventfd_t rings = 0; socket == bell_) {
      eventfd_read(bell_, &rings);
    } else {
      ready.push_back({.socket = socket, .input = (kinds & ~EPOLLOUT) != 0, .output = (kinds & ~EPOLLIN) != 0});
    }
  }
  return ready;
}

void Poller::wake() const { eventfd_write(bell_, 1); }

}  // namespace headrace

#pragma once

#include <pthread.h>

namespace headrace {

// For top -H, perf and bench/serial.py. It may have 15 bytes.
inline void name_this_thread(const char* name) { pthread_setname_np(pthread_self(), name); }

}  // namespace headrace

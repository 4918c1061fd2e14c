// Follows the messages of gRPC and Connect: a flag byte, a four-byte length, and the data.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "base/text.h"
#include "net/http/http.h"

namespace keymoat::inline proxy {

inline bool carries_rpc_messages(const Headers& headers) {
  const std::string* header = find_header(headers, "content-type");
  const auto starts_with = [&](std::string_view start) {
    return header && iequals(std::string_view(*header).substr(0, start.size()), start);
  };
  return starts_with("application/connect+") ||
         (starts_with("application/grpc") && !icontains(*header, "web-text"));
}

class RpcMessages {
 public:
  // False if a message is compressed.
  bool pass(std::string_view data) {
    bool plain = true;
    while (!data.empty()) {
      if (prefix_seen_ < prefix_size) {
        if (prefix_seen_ == 0 && data[0] & 1) plain = false;
        if (prefix_seen_++) left_ = left_ << 8 | static_cast<uint8_t>(data[0]);
        data.remove_prefix(1);
      } else {
        const size_t size = std::min(left_, data.size());
        left_ -= size;
        data.remove_prefix(size);
      }
      if (prefix_seen_ == prefix_size && left_ == 0) prefix_seen_ = 0;
    }
    return plain;
  }

  bool is_between_messages() const { return prefix_seen_ == 0; }

 private:
  static constexpr int prefix_size = 5;

  int prefix_seen_ = 0;
  size_t left_ = 0;
};

}  // namespace keymoat::inline proxy

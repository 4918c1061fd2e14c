// Durations and sizes as people write them: 30s, 1h30m, 2GiB.
#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace keymoat {

using Clock = std::chrono::steady_clock;
using Duration = std::chrono::milliseconds;

constexpr size_t kib = 1024;
constexpr size_t mib = 1024 * kib;

// Both need a unit and a value above zero.
Result<Duration> parse_duration(std::string_view text);
Result<uint64_t> parse_size(std::string_view text);

// Such as 2026-01-31T12:00:00Z.
std::optional<time_t> parse_time(const std::string& timestamp);

// With strftime's `format`.
std::string format_utc(time_t time, const char* format);
inline std::string format_time(time_t time) { return format_utc(time, "%FT%TZ"); }
std::string format_duration(Duration duration);
std::string format_size(uint64_t bytes);

}  // namespace keymoat

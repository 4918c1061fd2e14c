#include "sandbox/workspace/reftable.h"

#include <zlib.h>

#include <boost/endian/conversion.hpp>

namespace keymoat::inline sandbox {

bool is_reftable(const std::string& path) {
  return contains(path, "/reftable/") &&
         matches_any({"*/reftable/0x*-0x*.ref", "*/reftable/0x*-0x*.log"}, path);
}

std::string reflog_blocks_of(std::string_view table) {
  constexpr size_t smallest_table = 24 + 68;  // a header and a footer
  constexpr size_t log_position_from_end = 20;
  constexpr size_t block_header = 4;  // a letter, and the size when inflated
  if (table.size() < smallest_table || !table.starts_with("REFT")) return "";
  const auto* bytes = reinterpret_cast<const Bytef*>(table.data());
  uint64_t at = boost::endian::load_big_u64(bytes + table.size() - log_position_from_end);
  const size_t file_header = table[4] == 1 ? 24 : 28;  // by its version
  // The first block of a table follows the header, and is said to be at 0.
  if (at == 0) at = file_header;
  std::string text;
  while (at < table.size() - block_header && table[at] == 'g') {
    uLongf size = boost::endian::load_big_u24(bytes + at + 1);
    const size_t start = text.size();
    if (start + size > max_reftable_size) break;
    text.resize(start + size);
    at += block_header;
    uLong used = table.size() - at;
    const int status =
        ::uncompress2(reinterpret_cast<Bytef*>(text.data() + start), &size, bytes + at, &used);
    // The stated size counts the headers too.
    const bool is_sound =
        status == Z_OK && size > 0 && text.size() - start - size <= file_header + block_header;
    text.resize(start + size);
    if (!is_sound) break;
    at += used;
  }
  return text;
}

}  // namespace keymoat::inline sandbox

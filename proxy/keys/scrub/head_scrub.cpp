#include "proxy/keys/scrub/head_scrub.h"

#include "base/buffer.h"

namespace keymoat::inline proxy {

// Few heads hold a key, and one search of all their text shows that soonest. A zero byte after each
// text keeps the next from continuing an escape, so a key is found here if it is in any of them.
void overwrite_head(std::initializer_list<std::string*> parts, Headers& headers,
                    const SecretMatcher& matcher, Hits& hits) {
  constexpr std::string_view zero("\0", 1);
  Buffer all;
  for (const std::string* part : parts) all.append(*part, zero);
  for (const Header& header : headers) all.append(header.name, zero, header.value, zero);
  if (all.empty() || !matcher.finds_any(all.view())) return;
  for (std::string* part : parts) matcher.overwrite(*part, hits);
  for (Header& header : headers) {
    matcher.overwrite(header.name, hits);
    matcher.overwrite(header.value, hits);
  }
}

}  // namespace keymoat::inline proxy

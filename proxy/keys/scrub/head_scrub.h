// Overwrites real keys in the head or the trailers of a message.
#pragma once

#include "net/http/http.h"
#include "proxy/keys/scrub/secret_matcher.h"

namespace keymoat::inline proxy {

// `parts` are those of its first line.
void overwrite_head(std::initializer_list<std::string*> parts, Headers& headers,
                    const SecretMatcher& matcher, Hits& hits);

}  // namespace keymoat::inline proxy

#include "proxy/http/overrides.h"

#include "base/encoding.h"

namespace keymoat::inline proxy {
namespace {

// CGI-style servers read _ in a header's name as -.
bool is_named(const Header& header, std::initializer_list<std::string_view> names) {
  return std::any_of(names.begin(), names.end(), [&](std::string_view name) {
    return std::equal(name.begin(), name.end(), header.name.begin(), header.name.end(),
                      [](char wanted, char c) { return wanted == (c == '_' ? '-' : lower(c)); });
  });
}

}  // namespace

void remove_target_overrides(Request& request) {
  std::erase_if(request.headers, [](const Header& header) {
    return is_named(header, {"x-original-url", "x-rewrite-url", "x-forwarded-host", "forwarded"});
  });
}

OrRefusal<Strings> methods_meant(const Request& request) {
  Strings methods = {request.method};
  for (const Header& header : request.headers) {
    if (is_named(header, {"x-http-method-override", "x-http-method", "x-method-override"})) {
      methods.push_back(upper(header.value));
    }
  }
  const std::string_view query =
      std::string_view(request.url.target).substr(request.url.path().size());
  if (!query.empty()) {
    for (const std::string_view parameter : split(query.substr(1), '&')) {
      const std::string decoded = percent_decode(parameter);
      if (decoded.starts_with("_method=")) methods.push_back(upper(decoded.substr(8)));
    }
  }
  if (methods.size() <= 2 && is_token(methods.back())) return methods;
  return Refusal{Reason::malformed_request, "a method may be overridden once, by one word"};
}

bool only_reads_or_deletes(const Request& request, const Strings& methods) {
  const auto is_harmless = [](std::string_view method) {
    return method == "GET" || method == "HEAD" || method == "OPTIONS" || method == "DELETE";
  };
  return !request.websocket && std::ranges::all_of(methods, is_harmless);
}

}  // namespace keymoat::inline proxy

#include "proxy/http/inspect/packages.h"

#include <boost/json/serialize.hpp>

#include "base/encoding.h"
#include "base/strict_json.h"
#include "proxy/http/inspect/inspector.h"
#include "proxy/http/local_client.h"

namespace keymoat::inline proxy {
namespace {

namespace json = boost::json;

constexpr size_t largest_listing = 128 * mib;
constexpr size_t max_listed_values = 8'000'000;
constexpr size_t max_known_dates = 100'000;

// Nothing unless every server would read the path in the same way.
std::optional<Strings> plain_segments(std::string_view path) {
  std::string decoded = percent_decode(path);
  if (decoded.ends_with('/')) decoded.pop_back();
  Strings segments;
  if (decoded.empty()) return segments;
  for (const std::string_view segment : split(std::string_view(decoded).substr(1), '/')) {
    const bool plain = std::all_of(segment.begin(), segment.end(), [](char c) {
      return is_alnum(c) || listed(std::string_view("@._-~+!"), c);
    });
    if (!plain || segment.empty() || segment.starts_with('.')) return std::nullopt;
    segments.emplace_back(segment);
  }
  return segments;
}

// What the gate needs of a registry's listing.
struct Listing {
  ReleaseDates dates;
  std::optional<std::string> filtered = {};  // nothing if no release is old enough
};

using ListingWriter = std::string (*)(const json::value& listing);

std::string listing_as_json(const json::value& listing) { return json::serialize(listing); }

// With `newest`, it also writes the listing again without the later releases.
Result<Listing> parse_listing(const RegistryFormat& format, const Headers& headers,
                              const Rope& body, std::optional<time_t> newest, ListingWriter write) {
  const auto text = decode_whole(body.joined(), headers, largest_listing);
  if (!text || !*text) return text ? Error{"is larger than 128MiB"} : text.error();
  Result<json::value> value = parse_strict_json(**text, max_listed_values);
  if (!value || !value->is_object()) return value ? Error{"is not a JSON object"} : value.error();
  Listing listing{format.dates_in(*value)};
  if (!newest) return listing;
  ReleaseDates old_enough = listing.dates;
  std::erase_if(old_enough, [&](const auto& entry) { return entry.second > *newest; });
  if (format.keep_only(value->get_object(), old_enough)) listing.filtered = write(*value);
  return listing;
}

class PackageCheck {
 public:
  explicit PackageCheck(Inspection& inspection) : in_(inspection) {}
  Async<std::optional<Refusal>> run();

 private:
  Refusal refuse(std::string why, std::string remedy = "") const;
  OrRefusal<PackageAsk> read_request() const;
  Request listing_request(const std::string& name) const;
  Async<OrRefusal<Listing>> read_listing(std::string name, std::optional<time_t> newest,
                                         ListingWriter write);
  Async<std::optional<Refusal>> answer(std::string body);
  Async<std::optional<Refusal>> answer_with_listing(PackageAsk ask);
  Async<std::optional<Refusal>> check_release(PackageAsk ask);
  time_t newest_allowed() const;

  Inspection& in_;
  const PackageGate& gate_ = *in_.plan.packages;
  const Url* base_ = in_.plan.registry;
  const RegistryFormat& format_ = gate_.kind == PackageGate::Kind::npm ? npm_format : pypi_format;
  const Request& request_ = in_.held.request;
  LocalClient fetched_{in_.kept_body_bytes};
};

Refusal PackageCheck::refuse(std::string why, std::string remedy) const {
  return {Reason::package_denied, std::move(why),
          remedy.empty() ? "" : remedy + " at " + gate_.place, gate_.place};
}

time_t PackageCheck::newest_allowed() const {
  return std::time(nullptr) - std::chrono::ceil<std::chrono::seconds>(*gate_.min_age).count();
}

OrRefusal<PackageAsk> PackageCheck::read_request() const {
  const std::string_view path = request_.url.path();
  const auto segments = plain_segments(path.substr(base_ ? base_->target.size() - 1 : 0));
  std::optional<PackageAsk> ask =
      segments ? format_.read_ask(*segments, base_ != nullptr) : std::nullopt;
  const bool reads = (request_.method == "GET" || request_.method == "HEAD") &&
                     !request_.has_body && !request_.websocket;
  const bool audits =
      ask && request_.method == "POST" && join(*segments, "/").starts_with("-/npm/v1/security/");
  if (!reads && !audits) return refuse("publishing, and any other change to a registry, is denied");
  if (!ask) return refuse("the package gate does not know the path " + quote(path));
  for (const std::string& written : ask->names) {
    const std::string name = package_name(gate_.kind, written);
    if (matches_any(gate_.deny, name))
      return refuse("the package " + quote(name) + " is denied", "change 'deny'");
    if (&written == ask->names.data() && !gate_.allow.empty() && !matches_any(gate_.allow, name))
      return refuse("the package " + quote(name) + " is not among those allowed",
                    "add it to 'allow'");
  }
  return std::move(*ask);
}

Async<std::optional<Refusal>> PackageCheck::run() {
  if (in_.methods.size() > 1) co_return refuse("a registry's method may not be overridden");
  const OrRefusal<PackageAsk> ask = read_request();
  if (!ask) co_return ask.error();
  if (!gate_.min_age || ask->names.empty() ||
      matches_any(gate_.any_age, package_name(gate_.kind, ask->names[0])))
    co_return std::nullopt;
  if (ask->kind == PackageAsk::Kind::listing) co_return co_await answer_with_listing(*ask);
  if (ask->kind == PackageAsk::Kind::release) co_return co_await check_release(*ask);
  co_return std::nullopt;
}

// On the same host it has the agent's own headers, since a private registry wants its key.
Request PackageCheck::listing_request(const std::string& name) const {
  const auto here = std::find_if(
      gate_.registries.begin(), gate_.registries.end(),
      [&](const Url& base) { return base.endpoint.host == request_.url.endpoint.host; });
  Request request;
  request.method = "GET";
  request.url = base_ ? *base_ : here != gate_.registries.end() ? *here : gate_.registries.front();
  request.url.target += format_.listing_path(name);
  if (here != gate_.registries.end()) {
    request.url = {request_.url.tls, request_.url.endpoint, request.url.target};
    request.headers = request_.headers;
  }
  std::erase_if(request.headers, [](const Header& header) {
    return matches_any({"accept", "accept-encoding", "range", "if-*", "expect"},
                       lower(header.name));
  });
  request.headers.push_back({"Accept", format_.listing_type});
  request.headers.push_back({"Accept-Encoding", "gzip"});
  return request;
}

Async<OrRefusal<Listing>> PackageCheck::read_listing(std::string name, std::optional<time_t> newest,
                                                     ListingWriter write) {
  auto parse = [format = &format_, head = fetched_.head, body = fetched_.body, newest,
                write]() -> Result<Listing> {
    if (head.status != 200) return Error{"got status " + std::to_string(head.status)};
    return parse_listing(*format, head.headers, body, newest, write);
  };
  Result<Listing> listing = co_await offload(largest_listing, std::move(parse));
  if (!listing)
    co_return refuse(
        "the age of " + quote(name) + " is unknown, since its listing " + listing.error().message,
        "add it to 'any_age'");
  in_.release_dates.keep(listing_request(name).url.without_query(), listing->dates);
  co_return std::move(*listing);
}

// The client's own request is not recorded, since it never leaves. The one for the listing is.
Async<std::optional<Refusal>> PackageCheck::answer(std::string body) {
  fetched_.body = {};
  if (!fetched_.reservation.set(body.size())) co_return MemoryReservation::refusal();
  co_await in_.held.answer(fetched_.head, std::move(body));
  co_return std::nullopt;
}

Async<std::optional<Refusal>> PackageCheck::answer_with_listing(PackageAsk ask) {
  const std::string& name = ask.names[0];
  Request listing_call = listing_request(name);
  co_await in_.fetch(listing_call, fetched_);
  if (auto failure = fetched_.failure()) co_return failure;
  // A redirection or an error has no versions to hide.
  if (fetched_.head.status >= 300) co_return co_await answer(fetched_.body.joined());
  const std::string* accept = find_header(request_.headers, "accept");
  const bool as_html =
      gate_.kind == PackageGate::Kind::pypi && !(accept && contains(*accept, "json"));
  const ListingWriter as_json = ask.release.empty() ? listing_as_json : latest_npm_manifest;
  OrRefusal<Listing> listing =
      co_await read_listing(name, newest_allowed(), as_html ? simple_html : as_json);
  if (!listing) co_return listing.error();
  if (!listing->filtered)
    co_return refuse("no release of " + quote(name) + " is known to be " +
                         format_duration(*gate_.min_age) + " old",
                     "add it to 'any_age'");
  // What is hidden changes with the time, so no validator of the registry's holds.
  fetched_.head.headers = {{"Content-Type", as_html ? "text/html" : format_.listing_type},
                           {"Cache-Control", "no-store"}};
  co_return co_await answer(std::move(*listing->filtered));
}

Async<std::optional<Refusal>> PackageCheck::check_release(PackageAsk ask) {
  const std::string& name = ask.names[0];
  Request listing_call = listing_request(name);
  std::optional<time_t> date =
      in_.release_dates.find(listing_call.url.without_query(), ask.release);
  if (!date) {
    co_await in_.fetch(listing_call, fetched_);
    if (auto failure = fetched_.failure()) co_return failure;
    // The client may have a password to try, or a refusal of ours to show.
    if (fetched_.head.status >= 400) co_return co_await answer(fetched_.body.joined());
    const OrRefusal<Listing> listing = co_await read_listing(name, std::nullopt, nullptr);
    if (!listing) co_return listing.error();
    if (listing->dates.contains(ask.release)) date = listing->dates.at(ask.release);
  }
  if (date && *date <= newest_allowed()) co_return std::nullopt;
  const std::string which = quote(ask.release) + " of the package " + quote(name);
  co_return refuse(date ? which + " is from " + format_time(*date) + ", less than " +
                              format_duration(*gate_.min_age) + " ago"
                        : which + " has no date in the registry's listing",
                   "lower 'min_age', or add it to 'any_age',");
}

}  // namespace

std::optional<time_t> KnownDates::find(const std::string& listing,
                                       const std::string& release) const {
  const auto dates = listings_.find(listing);
  if (dates == listings_.end() || !dates->second.contains(release)) return std::nullopt;
  return dates->second.at(release);
}

void KnownDates::keep(const std::string& listing, ReleaseDates dates) {
  // Tags move, so only what has a version's digits is kept.
  std::erase_if(dates, [](const auto& entry) {
    return !is_digit(entry.first[0]) && !contains(entry.first, ".");
  });
  if ((count_ += dates.size() + 1) > max_known_dates) {
    listings_.clear();
    count_ = dates.size();
  }
  listings_[listing] = std::move(dates);
}

Async<std::optional<Refusal>> check_packages(Inspection& inspection) {
  PackageCheck check(inspection);
  co_return co_await check.run();
}

}  // namespace keymoat::inline proxy

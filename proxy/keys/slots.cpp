#include "proxy/keys/slots.h"

#include "base/encoding.h"
#include "policy/key_slots.h"
#include "proxy/keys/token_formats.h"

namespace keymoat::inline proxy {
namespace {

using SlotKind = Slot::Kind;

constexpr std::string_view subprotocol_header = "sec-websocket-protocol";

const Strings& names_of(SlotKind kind, const Credential& credential) {
  switch (kind) {
    case SlotKind::header: return credential.headers;
    case SlotKind::query: return credential.query_parameters;
    case SlotKind::path: return credential.in_paths;
    case SlotKind::cookie: return credential.cookies;
    case SlotKind::subprotocol: return credential.subprotocols;
    case SlotKind::field: break;
  }
  return credential.body_fields;
}

// Each name once.
Strings declared(SlotKind kind, const std::vector<Key>& keys) {
  Strings names;
  for (const Key& key : keys) {
    for (const std::string& name : names_of(kind, *key.credential)) {
      if (!listed(names, name)) names.push_back(name);
    }
  }
  return names;
}

// Slots that servers commonly accept a key in, besides the one that they document.
bool is_usual_key_slot(const Slot& slot) {
  static constexpr std::string_view headers[] = {"authorization",  "x-api-key",     "api-key",
                                                 "x-goog-api-key", "private-token", "x-auth-token"};
  static constexpr std::string_view parameters[] = {
      "access_token", "api_key", "api-key", "apikey", "x-amz-credential", "awsaccesskeyid"};
  if (slot.kind == SlotKind::query) return listed(parameters, lower(slot.name));
  // Some servers read _ in a header's name as -.
  return slot.kind == SlotKind::header && listed(headers, replace_all(slot.name, "_", "-"));
}

// Whether a key might be meant to go there, by the policy or by its name.
bool is_slot(const std::string& written, bool is_header, const std::vector<Key>& keys) {
  const std::string name = lower(written);
  for (const Key& key : keys) {
    if (is_header ? listed(key.credential->headers, name)
                  : listed(key.credential->query_parameters, written))
      return true;
  }
  return contains(name, "auth") || contains(name, "key") || contains(name, "token") ||
         contains(name, "secret") || contains(name, "passw") || contains(name, "credential") ||
         name == "cookie";
}

// The value is the key alone, or one word (Bearer, token) and the key, or Basic.
Slot header_slot(const Header& header) {
  const std::string_view value = header.value;
  const size_t space = value.find(' ');
  const bool has_scheme = space < 16 && is_token(value.substr(0, space));
  const size_t start = has_scheme ? std::min(value.find_first_not_of(' ', space), value.size()) : 0;
  Slot slot{SlotKind::header, lower(header.name), std::string(value.substr(start)),
            KeyUse{.start = start, .size = value.size() - start}, value};
  slot.place.header = slot.name;
  if (has_scheme && iequals(value.substr(0, space), "basic")) {
    if (auto decoded = from_base64(slot.text)) {
      slot.text = std::move(*decoded);
      slot.place.encoding = KeyUse::Encoding::base64;
    }
  }
  return slot;
}

std::vector<Slot> query_slots(std::string_view target) {
  std::vector<Slot> slots;
  for (size_t at = target.find('?'); at < target.size();) {
    const size_t end = std::min(target.find_first_of("&;", ++at), target.size());
    const size_t equals = at + target.substr(at, end - at).find('=');
    if (equals >= at) {
      const KeyUse place{
          .start = equals + 1, .size = end - equals - 1, .encoding = KeyUse::Encoding::percent};
      slots.push_back({SlotKind::query, percent_decode(target.substr(at, equals - at)),
                       percent_decode(target.substr(place.start, place.size)), place});
    }
    at = end;
  }
  return slots;
}

// Where `fake` first is in `path`, any of whose characters may be escaped.
std::optional<KeyUse> find_in_path(std::string_view path, std::string_view fake) {
  using Encoding = KeyUse::Encoding;
  if (const size_t at = path.find(fake); at < path.size())
    return KeyUse{.start = at, .size = fake.size(), .encoding = Encoding::path};
  const size_t found = percent_decode(path).find(fake);
  if (found == std::string::npos) return std::nullopt;
  const auto skip = [&](size_t at, size_t count) {
    for (; count > 0; --count) at += percent_decode(path.substr(at, 3)).size() == 1 ? 3 : 1;
    return std::min(at, path.size());
  };
  const size_t start = skip(0, found);
  const std::string_view spelt = path.substr(start, skip(start, fake.size()) - start);
  return KeyUse{.start = start,
                .size = spelt.size(),
                .encoding = contains(spelt, "/") ? Encoding::path : Encoding::percent};
}

// A fake is in the slot only if it is there in every reading of the path.
std::optional<Slot> path_slot(const Url& url, const std::string& in_path,
                              const std::vector<Key>& keys) {
  // It stands for the fake in the path and the pattern, so a sandbox must not be able to write it.
  static const std::string marker = to_hex(random_bytes(16));
  for (const Key& key : keys) {
    const std::optional<KeyUse> place = find_in_path(url.path(), key.fake);
    if (!place) continue;
    const std::string marked = std::string(url.path()).replace(place->start, place->size, marker);
    const PathPatterns pattern = {must(key_path_with(in_path, marker))};
    if (PathReadings(marked).covered_by(pattern) == PathReadings::Match::all)
      return Slot{SlotKind::path, in_path, key.fake, *place};
  }
  for (const Key& key : keys) {
    if (!listed(key.credential->in_paths, in_path) || !key.credential->names(url.endpoint.host))
      continue;
    // Something else stands in the key's place, which spans segments if the key does.
    const std::string start = in_path.substr(0, in_path.find(key_mark));
    const auto any = key_path_with(contains(key.fake, "/") ? start + "*/**" : in_path, "*");
    if (url.path() != start && PathReadings(url.path()).touches({must(any)}))
      return Slot{SlotKind::path, in_path, "another key", {}};
  }
  return std::nullopt;
}

void add_cookie_slots(const Header& header, const Strings& names, const std::vector<Key>& keys,
                      std::vector<Slot>& slots) {
  if (names.empty()) return;
  for (const auto& [name, value, at] : parameters_in(header.value, ';')) {
    if (!listed(names, name)) continue;
    const bool is_plain =
        !contains(value, "%") || !std::ranges::count(keys, percent_decode(value), &Key::fake);
    const auto encoding = is_plain ? KeyUse::Encoding::plain : KeyUse::Encoding::percent;
    slots.push_back(
        {SlotKind::cookie,
         std::string(name),
         is_plain ? std::string(value) : percent_decode(value),
         {.header = "cookie", .start = at, .size = value.size(), .encoding = encoding}});
  }
}

// The part of a subprotocol that is in the slot `name`, if any.
std::string_view key_in_subprotocol(std::string_view item, std::string_view previous,
                                    std::string_view name) {
  if (const size_t mark = name.find(key_mark); mark < name.size()) {
    const std::string_view after = name.substr(mark + key_mark.size());
    if (!item.starts_with(name.substr(0, mark)) || !item.substr(mark).ends_with(after)) return {};
    return item.substr(mark, item.size() - mark - after.size());
  }
  if (previous == name) return item;
  if (!item.starts_with(name)) return {};
  item.remove_prefix(name.size());
  if (!is_alnum(name.back())) return item;
  return item.empty() || is_alnum(item[0]) ? "" : item.substr(1);
}

// A user name beside our fake must not be a key of its own: servers accept one in either half.
bool could_be_key(std::string_view text, const Key& key) {
  const Strings& prefixes = key.credential->prefixes;
  return (text.size() == key.fake.size() && text.size() >= 20) ||
         std::any_of(prefixes.begin(), prefixes.end(), [&](const std::string& prefix) {
           return text.starts_with(prefix) && text.size() >= prefix.size() + 8;
         });
}

void add_subprotocol_slots(const Header& header, const std::vector<Key>& keys,
                           std::vector<Slot>& slots) {
  for (const std::string& name : declared(SlotKind::subprotocol, keys)) {
    std::string_view previous;
    for (std::string_view item : split(header.value, ',')) {
      item = trim(item);
      const std::string_view text = key_in_subprotocol(item, std::exchange(previous, item), name);
      // Where the key is a subprotocol by itself, the others are none of our business.
      const auto is_like = [&](const Key& key) {
        return contains(text, key.fake) || could_be_key(text, key);
      };
      if (text.empty() || (name == key_mark && std::ranges::none_of(keys, is_like))) continue;
      slots.push_back({SlotKind::subprotocol,
                       name,
                       std::string(text),
                       {.header = std::string(subprotocol_header),
                        .start = static_cast<size_t>(text.data() - header.value.data()),
                        .size = text.size()}});
    }
  }
}

// Splits at each blank, comma, semicolon or ampersand that is not between quotes, and drops those.
// Nothing if a quote is escaped or left open.
std::optional<Strings> parts_of_header(std::string_view value) {
  Strings parts(1);
  bool quoted = false;
  for (const char c : value) {
    if (c == '\\') return std::nullopt;
    if (c == '"') {
      quoted = !quoted;
    } else if (!quoted && listed(std::string_view(" \t,;&"), c)) {
      if (!parts.back().empty()) parts.emplace_back();
    } else {
      parts.back() += c;
    }
  }
  if (parts.back().empty()) parts.pop_back();
  return quoted ? std::nullopt : std::optional(parts);
}

// A header may be a scheme, then parts of the forms `name=value` and `id:value`. Only the part that
// has the fake may lack a name, since a server might take any other such word for the key.
bool is_one_of_several_parts(std::string_view value, const Key& key, std::span<const Key> others) {
  constexpr size_t max_word = 32;
  const std::string own = "\n";  // neither can be in a header
  const std::string another = "\r";
  std::string marked = replace_all(std::string(value), key.fake, own);
  for (const Key& other : others) marked = replace_all(marked, other.fake, another);
  std::optional<Strings> parts = parts_of_header(marked);
  if (!parts || std::ranges::count(marked, own[0]) != 1) return false;
  const std::string& first = parts->front();
  const auto is_of_word = [](char c) { return is_alnum(c) || c == '-' || c == '_'; };
  if (first.size() <= max_word && std::ranges::all_of(first, is_of_word) &&
      marked.starts_with(first + " ") && !could_be_key(first, key))
    parts->erase(parts->begin());
  std::set<std::string> names;
  bool is_whole = false;
  for (const std::string_view part : *parts) {
    const size_t equals = part.find('=');
    const std::string_view name = part.substr(0, equals);
    const bool is_named = equals < part.size() && is_token(name) && name.size() <= max_word;
    if (!is_named && !contains(part, own)) return false;
    const std::string_view text = is_named ? part.substr(equals + 1) : part;
    if (!names.insert(is_named ? lower(name) : "").second) return false;
    if (!contains(text, own) && (could_be_key(text, key) || could_be_key(part, key))) return false;
    for (const std::string_view piece : split(text, ':')) {
      if (could_be_key(piece, key)) return false;
      is_whole = is_whole || piece == own;
    }
  }
  return is_whole;
}

}  // namespace

std::string Slot::describe() const {
  static constexpr const char* kinds[] = {"the header ",      "the query parameter ",
                                          "the path ",        "the cookie ",
                                          "the subprotocol ", "the body's field "};
  return kinds[static_cast<size_t>(kind)] + quote(name);
}

bool Slot::belongs_to(const Credential& credential) const {
  return listed(names_of(kind, credential), name);
}

bool Slot::may_be_read_by(const Credential& credential) const {
  // Some servers ignore the case of a field's name.
  const auto is_alike = [&](const std::string& field) { return iequals(field, name); };
  return belongs_to(credential) || is_usual_key_slot(*this) ||
         (kind == Kind::field && std::ranges::any_of(credential.body_fields, is_alike));
}

std::vector<Slot> slots_in_head(const Request& request, const std::vector<Key>& keys) {
  std::vector<Slot> slots = query_slots(request.url.target);
  std::erase_if(slots, [&](const Slot& slot) { return !is_slot(slot.name, false, keys); });
  for (const std::string& in_path : declared(SlotKind::path, keys)) {
    if (std::optional<Slot> slot = path_slot(request.url, in_path, keys))
      slots.push_back(std::move(*slot));
  }
  // Where a fake is in its place in the path, what another pattern makes of that is beside the
  // point.
  const auto is_in_path = [](const Slot& slot) { return slot.kind == SlotKind::path; };
  if (std::ranges::any_of(slots,
                          [&](const Slot& slot) { return is_in_path(slot) && slot.place.size; }))
    std::erase_if(slots, [&](const Slot& slot) { return is_in_path(slot) && !slot.place.size; });
  for (const Header& header : request.headers) {
    if (is_slot(header.name, true, keys)) slots.push_back(header_slot(header));
    if (iequals(header.name, "cookie"))
      add_cookie_slots(header, declared(SlotKind::cookie, keys), keys, slots);
    if (iequals(header.name, subprotocol_header)) add_subprotocol_slots(header, keys, slots);
  }
  return slots;
}

std::optional<KeyUse> exact_use(const Slot& slot, const Key& key, std::span<const Key> others) {
  KeyUse use = slot.place;
  use.key = &key;
  if (slot.text == key.fake) return use;
  if (const size_t at = slot.raw.find(key.fake); at < slot.raw.size()) {
    if (!is_one_of_several_parts(slot.raw, key, others)) return std::nullopt;
    return KeyUse{&key, use.header, at, key.fake.size()};
  }
  if (use.encoding != KeyUse::Encoding::base64) return std::nullopt;
  const size_t colon = slot.text.find(':');
  if (colon != std::string::npos && std::string_view(slot.text).substr(colon + 1) == key.fake) {
    use.before = slot.text.substr(0, colon + 1);
    if (!could_be_key(slot.text.substr(0, colon), key)) return use;
  } else if (slot.text.starts_with(key.fake + ":")) {
    use.after = slot.text.substr(key.fake.size());
    if (!could_be_key(use.after.substr(1), key)) return use;
  }
  return std::nullopt;
}

}  // namespace keymoat::inline proxy

#include "proxy/http/inspect/form.h"

#include <cstring>
#include <span>

#include "base/text.h"

namespace keymoat::inline proxy {
namespace {

constexpr size_t max_form_parts = 1000;
constexpr size_t max_part_head = 4 * kib;

// A parameter's value without its quotes, if it is short and has only letters, digits and `marks`.
std::optional<std::string_view> plain_parameter(std::string_view parameter, std::string_view name,
                                                std::string_view marks) {
  parameter = trim(parameter);
  if (!iequals(parameter.substr(0, name.size()), name)) return std::nullopt;
  std::string_view value = parameter.substr(name.size());
  if (value.size() > 1 && value.starts_with('"') && value.ends_with('"'))
    value = value.substr(1, value.size() - 2);
  const auto is_plain = [&](char c) { return is_alnum(c) || listed(marks, c); };
  if (value.empty() || value.size() > 128 || !std::all_of(value.begin(), value.end(), is_plain))
    return std::nullopt;
  return value;
}

std::optional<std::string_view> form_boundary(const Headers& headers) {
  if (!is_form(headers) || !is_in_utf8(headers)) return std::nullopt;
  const std::string& type = *find_header(headers, "content-type");
  std::optional<std::string_view> boundary;
  for (const std::string_view parameter : split(type, ';')) {
    if (!icontains(parameter, "boundary")) continue;
    if (boundary) return std::nullopt;
    boundary = plain_parameter(parameter, "boundary=", "'+_-./:=");
    if (!boundary) return std::nullopt;
  }
  return boundary;
}

std::optional<std::string_view> name_in_disposition(std::string_view disposition) {
  const std::vector<std::string_view> parameters = split(disposition, ';');
  if (parameters.size() < 2 || !iequals(trim(parameters[0]), "form-data")) return std::nullopt;
  // Some servers would find a second name even within a file's.
  for (const std::string_view parameter : std::span(parameters).subspan(2)) {
    std::string rest = lower(parameter);
    std::erase_if(rest, [](char c) { return c == ' ' || c == '\t'; });
    if (contains(replace_all(rest, "filename", ""), "name=") || rest.starts_with("name"))
      return std::nullopt;
  }
  return plain_parameter(parameters[1], "name=", "_-.[]");
}

// `head` is the part's header lines, each with its CRLF.
std::optional<std::string_view> name_in_part_head(std::string_view head) {
  std::optional<std::string_view> name;
  for (std::string_view line : split(head.substr(0, head.size() - 1), '\n')) {
    const size_t colon = line.find(':');
    if (line.find('\r') != line.size() - 1 || colon == std::string_view::npos) return std::nullopt;
    const std::string header = lower(line.substr(0, colon));
    const std::string_view value = trim(line.substr(colon + 1));
    if (header == "content-disposition" && !name) {
      name = name_in_disposition(value);
      if (!name) return std::nullopt;
    } else if (header == "content-type") {
      if (icontains(value, "multipart") || !is_in_utf8({{header, std::string(value)}}))
        return std::nullopt;
    } else if (header == "content-transfer-encoding") {
      if (!matches_any({"binary", "8bit", "7bit"}, lower(value))) return std::nullopt;
    } else if (header != "content-length") {
      return std::nullopt;
    }
  }
  return name;
}

// `text` is all that lies between two delimiters.
Result<FormPart> parse_form_part(std::string_view text) {
  if (text.size() < 4 || !text.starts_with("\r\n") || !text.ends_with("\r\n"))
    return Error{"has its boundary within a line"};
  text = text.substr(2, text.size() - 4);
  const size_t end = text.substr(0, max_part_head).find("\r\n\r\n");
  const std::optional<std::string_view> name =
      end == std::string_view::npos ? std::nullopt : name_in_part_head(text.substr(0, end + 2));
  if (!name) return Error{"has a part with no single plain name, or with an unusual header"};
  return FormPart{*name, text.substr(end + 4)};
}

}  // namespace

bool is_form(const Headers& headers) {
  const Strings types = header_items(headers, "content-type");
  return types.size() == 1 && trim(split(types[0], ';')[0]) == "multipart/form-data";
}

Result<std::vector<FormPart>> parse_form(const Headers& headers, std::string_view body) {
  const std::optional<std::string_view> boundary = form_boundary(headers);
  if (!boundary) return Error{"has no single plain boundary"};
  const std::string delimiter = "--" + std::string(*boundary);
  if (body.starts_with("\r\n")) body.remove_prefix(2);
  if (!body.starts_with(delimiter)) return Error{"does not start with its boundary"};
  std::vector<FormPart> parts;
  for (;;) {
    body.remove_prefix(delimiter.size());
    if (body.starts_with("--") && trim(body.substr(2)).empty()) return parts;
    if (parts.size() == max_form_parts) return Error{"has more than 1000 parts"};
    // Unlike `find`, this is fast whatever the body holds.
    const void* next = ::memmem(body.data(), body.size(), delimiter.data(), delimiter.size());
    if (!next) return Error{"does not end with its boundary"};
    const size_t size = static_cast<const char*>(next) - body.data();
    const Result<FormPart> part = parse_form_part(body.substr(0, size));
    if (!part) return part.error();
    parts.push_back(*part);
    body.remove_prefix(size);
  }
}

}  // namespace keymoat::inline proxy

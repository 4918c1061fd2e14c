// The tools that work on files: `read_file`, `write_file`, `edit_file` and `list_folder`.
#include <cstring>

#include "api/mcp/tools.h"

namespace keymoat::inline api::mcp {
namespace {

constexpr size_t largest_read = 16 * mib;
constexpr size_t largest_image = 3 * mib;
constexpr size_t largest_written = 4 * mib;
constexpr size_t largest_page = 64 * kib;
constexpr size_t longest_line = 4 * kib;
constexpr uint64_t default_lines = 2000;
constexpr int max_edit_attempts = 5;
constexpr size_t nowhere = std::string::npos;

// Empty if it is none of the kinds that models can see.
std::string_view image_type(std::string_view bytes) {
  if (bytes.starts_with("\x89PNG\r\n\x1a\n")) return "image/png";
  if (bytes.starts_with("\xff\xd8\xff")) return "image/jpeg";
  if (!contains(bytes, std::string_view("\0", 1))) return "";
  if (bytes.starts_with("GIF87a") || bytes.starts_with("GIF89a")) return "image/gif";
  const bool is_riff = bytes.size() >= 12 && bytes.starts_with("RIFF");
  return is_riff && bytes.substr(8, 4) == "WEBP" ? "image/webp" : "";
}

void refuse_binary(std::string_view bytes, const std::string& path) {
  if (bytes.find('\0') == nowhere) return;
  throw Failure(quote(path) + " is binary, or UTF-16; read it with a command or with code");
}

// As many of the lines as fit on a page, and what follows them.
std::string numbered_lines(std::string_view text, uint64_t first, uint64_t count) {
  const bool is_whole = text.size() <= largest_read;
  if (!is_whole) text = text.substr(0, largest_read);
  std::string page;
  uint64_t number = 1;
  for (; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    if (number >= first) {
      if (number - first == count || page.size() >= largest_page)
        return page + "[there is more; go on with offset " + std::to_string(number) + "]";
      page.append(std::to_string(number)).append("\t").append(line.substr(0, longest_line));
      if (line.size() > longest_line)
        page += "[" + std::to_string(line.size() - longest_line) + " bytes were cut here]";
      page += "\n";
    }
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  if (!is_whole)
    return page + "[only a file's first 16MiB can be read; use a command or code for more]";
  if (number == 1) return "[the file is empty]";
  if (page.empty()) throw Failure("the file ends at line " + std::to_string(number - 1));
  return page;
}

Async<json::object> read_one_file(ToolSandbox& sandbox, const Arguments& given) {
  const std::string path = path_argument(given);
  const uint64_t first = given.has("offset") ? given.number("offset", 1, INT32_MAX) : 1;
  const uint64_t count = given.has("limit") ? given.number("limit", 1, INT32_MAX) : default_lines;
  const std::string bytes = co_await sandbox.read(path, largest_read);
  if (const std::string_view type = image_type(bytes); !type.empty()) {
    if (bytes.size() > largest_image) throw Failure("an image may be at most 3MiB; scale it down");
    co_return image_result(bytes, type);
  }
  refuse_binary(bytes, path);
  co_return text_result(numbered_lines(bytes, first, count));
}

void refuse_oversize(size_t size) {
  if (size > largest_written) throw Failure("a file that is written or edited may be at most 4MiB");
}

Async<json::object> write_one_file(ToolSandbox& sandbox, const Arguments& given) {
  const std::string path = path_argument(given);
  const std::string content = given.text("content");
  refuse_oversize(content.size());
  co_await sandbox.write(path, content, std::nullopt);
  co_return text_result("wrote " + std::to_string(content.size()) + " bytes to " + path);
}

// Unlike `std::string::find`, it takes linear time whatever the file holds.
size_t find_bytes(std::string_view text, std::string_view part, size_t from) {
  const void* found = ::memmem(text.data() + from, text.size() - from, part.data(), part.size());
  return found ? static_cast<const char*>(found) - text.data() : nowhere;
}

std::string with_crlf(std::string_view text) {
  std::string converted;
  for (const char c : text) {
    if (c == '\n' && !converted.ends_with('\r')) converted += '\r';
    converted += c;
  }
  return converted;
}

struct Edited {
  std::string text;
  size_t places = 0;
};

Edited edit_text(const std::string& text, std::string old_text, std::string new_text, bool all) {
  if (contains(text, "\r\n") && with_crlf(text).size() == text.size()) {
    old_text = with_crlf(old_text);
    new_text = with_crlf(new_text);
  }
  size_t at = find_bytes(text, old_text, 0);
  if (at == nowhere)
    throw Failure("'old_text' is not in the file; it must match exactly, with its white space");
  if (!all && find_bytes(text, old_text, at + 1) != nowhere)
    throw Failure("'old_text' is in the file more than once; add context, or set 'replace_all'");
  Edited edited;
  size_t done = 0;
  for (; at != nowhere; at = find_bytes(text, old_text, done), ++edited.places) {
    edited.text.append(text, done, at - done).append(new_text);
    refuse_oversize(edited.text.size());
    done = at + old_text.size();
  }
  refuse_oversize(edited.text.append(text, done).size());
  return edited;
}

Async<json::object> edit_one_file(ToolSandbox& sandbox, const Arguments& given) {
  const std::string path = path_argument(given);
  const std::string old_text = given.text("old_text");
  const std::string new_text = given.text("new_text");
  const bool all = given.flag("replace_all");
  if (old_text.empty()) throw Failure("'old_text' cannot be empty; write_file makes a new file");
  // A command, or the user, may change the file between the read and the write.
  for (int attempt = 0; attempt < max_edit_attempts; ++attempt) {
    const std::string text = co_await sandbox.read(path, largest_written);
    refuse_oversize(text.size());
    refuse_binary(text, path);
    const Edited edited = edit_text(text, old_text, new_text, all);
    const bool is_written = co_await sandbox.write(path, edited.text, text);
    if (is_written) {
      co_return text_result("replaced " + std::to_string(edited.places) +
                            (edited.places == 1 ? " place in " : " places in ") + path);
    }
  }
  throw Failure(quote(path) + " keeps changing, so it was not edited; stop what is writing to it");
}

Async<json::object> list_one_folder(ToolSandbox& sandbox, const Arguments& given) {
  // The slash follows a link to a folder, and makes a file an error.
  const std::string path = (given.has("path") ? path_argument(given) : ".") + "/";
  std::vector<FileEntry> entries = co_await sandbox.list(path);
  std::ranges::sort(entries, {}, &FileEntry::path);
  BoundedOutput names(16 * kib);
  for (const FileEntry& entry : entries)
    names.add(entry.path + (entry.is(FileEntry::Type::folder) ? "/\n" : "\n"));
  co_return text_result(entries.empty() ? "[the folder is empty]" : names.text());
}

constexpr Tool::Parameter path_parameter = {
    "path", "string", "The file, absolute or relative to the working folder.", true};

}  // namespace

const Tool read_file_tool = {
    "read_file",
    "Read a file",
    "Reads a text file in the sandbox, about 64KiB at a time. Each line starts with its number "
    "and a tab, which are not part of the file. Control characters and bytes that are not UTF-8 "
    "are shown as \\xNN. A PNG, JPEG, GIF or WebP file is given as an image.",
    Tool::Effect::reads_files,
    {path_parameter,
     {"offset", "integer", "The first line to give. The default is 1."},
     {"limit", "integer", "The most lines to give. The default is 2000."}},
    read_one_file};

const Tool write_file_tool = {
    "write_file",
    "Write a file",
    "Creates a text file in the sandbox, with any missing folders, or replaces all that a file "
    "holds. To change part of a file, use edit_file.",
    Tool::Effect::changes_files,
    {path_parameter, {"content", "string", "All of the file's text, at most 4MiB.", true}},
    write_one_file};

const Tool edit_file_tool = {
    "edit_file",
    "Edit a file",
    "Replaces an exact piece of text in a file in the sandbox, and leaves every other byte as it "
    "is. It changes nothing unless the piece occurs exactly once. In a file whose lines all end "
    "in CRLF, \\n in both texts stands for CRLF.",
    Tool::Effect::changes_files,
    {path_parameter,
     {"old_text", "string", "The text to replace, with its white space and no line numbers.", true},
     {"new_text", "string", "What takes its place. It may be empty.", true},
     {"replace_all", "boolean", "Replace it wherever it occurs. The default is false."}},
    edit_one_file};

const Tool list_folder_tool = {
    "list_folder",
    "List a folder",
    "Lists the names in one folder of the sandbox, one to a line, with hidden ones. A folder's "
    "name ends in a slash.",
    Tool::Effect::reads_files,
    {{"path", "string", "Absolute, or relative to the working folder, which is the default."}},
    list_one_folder};

}  // namespace keymoat::inline api::mcp

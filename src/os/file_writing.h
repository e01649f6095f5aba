#pragma once

#include <cstdio>
#include <string>

// The parts of OutputFile that differ between systems.
namespace cnnbench::os {

// Whether the path is a device or a pipe, which is written directly.
bool is_stream(const std::string& path);

// Says why the file at `path` may not be replaced, or why no file can have that name. Otherwise the
// result is empty.
std::string why_not_writable(const std::string& path);

// Follows links, so that the file is replaced and the link stays.
std::string link_target(const std::string& path);

// These return null and set errno after a failure. The new file of `create_like` must not exist,
// and gets the permissions of `original` where a new file would not inherit them.
std::FILE* open_stream(const std::string& path);
std::FILE* create_like(const std::string& path, const std::string& original);

// Waits until what was written is on the disk. It returns false and sets errno after a failure.
bool sync_to_disk(std::FILE* file);

}  // namespace cnnbench::os

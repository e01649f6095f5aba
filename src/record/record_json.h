#pragma once

#include <nlohmann/json_fwd.hpp>

#include "record/record.h"

namespace cnnbench::record {

constexpr size_t kMaxRecordBytes = size_t{512} << 20;

nlohmann::ordered_json as_json(const Device& device);
nlohmann::ordered_json as_json(const Environment& environment);
nlohmann::ordered_json as_json(const Record& record);

std::string record_text(const Record& record);

// Returns the settings as a file gives them back, with defaults for those that take no part.
Config as_stored(Config config);

Device read_device(const nlohmann::ordered_json& json);

// Ignores unknown keys and gives absent optional ones their defaults. Refuses a newer format, and
// names the key of any value that a run cannot have written.
Record parse_record(const std::string& text);

Record read_record(const nlohmann::ordered_json& json);

// Like parse_record, but an error message starts with the path.
Record read_record_file(const std::string& path);

// Refuses a file of ours that has no format, or a newer one.
void require_known_format(const nlohmann::ordered_json& json);

}  // namespace cnnbench::record

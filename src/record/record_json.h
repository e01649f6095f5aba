#pragma once

#include <nlohmann/json_fwd.hpp>

#include "record/record.h"

namespace cnnbench::record {

nlohmann::ordered_json as_json(const Device& device);
nlohmann::ordered_json as_json(const Record& record);

std::string record_text(const Record& record);

}  // namespace cnnbench::record

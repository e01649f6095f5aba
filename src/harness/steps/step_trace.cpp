#include "harness/steps/step_trace.h"

#include "harness/steps/layer_rows.h"
#include "text/json_text.h"

namespace cnnbench {
namespace {

const char* trace_category(Phase phase) {
  return phase == Phase::kForward ? "forward" : (phase == Phase::kBackward ? "backward" : "update");
}

}  // namespace

std::string trace_text(const Plan& plan, const std::vector<FusedOp>& fused_ops,
                       const std::vector<double>& seconds, const std::string& device_name) {
  const LayerRows rows = layer_rows(plan, fused_ops);
  const auto slice_of = [&](size_t i) {
    return std::pair{rows.row_of_fused_op[i], plan.ops[fused_ops[i].group.first].phase};
  };
  Json events = Json::array();
  events.push_back(
      {{"name", "process_name"}, {"ph", "M"}, {"pid", 0}, {"args", {{"name", device_name}}}});
  double now_us = 0;
  for (size_t i = 0; i < fused_ops.size();) {
    const auto slice = slice_of(i);
    double duration_us = 0;
    Json engines = Json::array();
    for (; i < fused_ops.size() && slice_of(i) == slice; ++i) {
      duration_us += 1e6 * seconds[i];
      engines.push_back(fused_ops[i].engine);
    }
    const LayerLabel& label = rows.labels[slice.first];
    events.push_back({{"name", label.name},
                      {"cat", trace_category(slice.second)},
                      {"ph", "X"},
                      {"pid", 0},
                      {"tid", 0},
                      {"ts", now_us},
                      {"dur", duration_us},
                      {"args", {{"type", label.type}, {"engines", engines}}}});
    now_us += duration_us;
  }
  return json_text({{"displayTimeUnit", "ms"}, {"traceEvents", events}});
}

}  // namespace cnnbench

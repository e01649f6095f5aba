#include "suite/doctor.h"

#include <fmt/format.h>

#include <cmath>

#include "backend/cuda_module.h"
#include "backend/probe.h"
#include "harness/benchmark.h"
#include "harness/setup.h"
#include "models/net.h"
#include "plan/lower.h"
#include "suite/check.h"
#include "system/gpu_diagnosis.h"
#include "system/gpu_health.h"
#include "system/host.h"

namespace cnnbench {
namespace {

using report::Finding;

constexpr size_t kExpValues = 230400;
constexpr int kExpRepeats = 1000;
constexpr double kExpTolerance = 1e-6;  // CUDA promises two units in the last place

std::string where_it_ran(const DeviceInfo& device) {
  return device.kind == "gpu" ? fmt::format("gpu:{} ({})", device.index, device.name) : "the CPU";
}

const step::Convolution& first_product(const Plan& plan) {
  return std::get<step::Convolution>(plan.steps[0].action);
}

// Each job returns what it found, or fails with Status::kFailed.
std::string multiply_known_matrices(const ChosenDevice& device) {
  Graph graph({.channels = 3});
  graph.add("product", layer::Dense{.units = 2, .bias = false});
  const Plan plan = lower(graph, {.batch_size = 2, .forward_only = true});
  const step::Convolution& product = first_product(plan);
  const auto executable =
      set_up(*device.backend, plan, {.fuse = false, .reuse = Reuse::kOffWithGuards});
  executable->write(product.x, std::vector<float>{1, 2, 3, 4, 5, 6});
  executable->write(product.w, std::vector<float>{1, 3, 5, 2, 4, 6});  // a row for each output
  executable->submit();
  executable->collect();
  const std::vector<float> y = executable->read(product.y);
  std::string text = fmt::format("[[1,2,3],[4,5,6]] x [[1,2],[3,4],[5,6]] = [[{},{}],[{},{}]]",
                                 y[0], y[1], y[2], y[3]);
  if (y != std::vector<float>{22, 28, 49, 64}) {
    fail(Status::kFailed, "{}, not [[22,28],[49,64]]", text);
  }
  return text;
}

std::string exponentiate_many(const ChosenDevice& device) {
  std::vector<float> x(kExpValues);
  std::vector<float> y(kExpValues);
  for (size_t i = 0; i < x.size(); ++i) {
    x[i] = static_cast<float>(i) / kExpValues;
  }
  const double seconds = open_probe(device)->exponentiate(x, y, kExpRepeats);
  for (size_t i = 0; i < x.size(); ++i) {
    if (const double right = std::exp(double{x[i]});
        !(std::abs(y[i] / right - 1) <= kExpTolerance)) {
      fail(Status::kFailed, "exp({}) gave {}, not {:.7g}", x[i], y[i], right);
    }
  }
  return fmt::format("exp of 230,400 floats, 1000 times, is right and took {:.3g} s", seconds);
}

// The second convolution has a data gradient too.
std::string convolve_both_ways(const ChosenDevice& device) {
  zoo::Net net({8, 8, 8});
  net.set_norm(zoo::kResNetNorm);
  net.conv_relu(8, zoo::square(3));
  net.conv_relu(8, zoo::square(3));
  const CheckResult result = check_step(*device.backend, net.classify(8), {.batch_size = 2});
  if (!result.passed()) {
    throw Error(Status::kFailed, result.failures[0]);
  }
  return "forward and backward agree with the fp64 reference";
}

// It works, and yet its figures will mislead.
void note_doubts(const system::Gpu& gpu, Finding& finding) {
  if (!gpu.nvml) {
    return;
  }
  const std::vector<system::GpuReading> none;
  for (const std::string& concern :
       {licence_concern(*gpu.nvml), system::GpuUnderLoad{*gpu.nvml, none}.neighbour_concern()}) {
    if (!concern.empty()) {
      finding.outcome = report::Outcome::kWarn;
      finding.detail += "; " + concern;
    }
  }
}

// Returns whether all the links that `walk` reports hold.
bool add_links(report::Findings& findings, const std::function<void(const LinkWatcher&)>& walk) {
  const auto add = [&](report::Outcome outcome, const std::string& detail, Status status) {
    findings.checks.push_back(
        {system::kLinkNames.at(findings.checks.size()), outcome, detail, status});
  };
  try {
    walk([&](const std::string& found) { add(report::Outcome::kPass, found, Status::kSuccess); });
    return true;
  } catch (const Error& error) {
    add(report::Outcome::kFail, error.what(), Status::kDevice);
    return false;
  }
}

void skip_links_before(size_t link, report::Findings& findings) {
  while (findings.checks.size() < link) {
    findings.checks.push_back({system::kLinkNames.at(findings.checks.size()),
                               report::Outcome::kSkip, after_failure(findings)});
  }
}

// The libraries load without a driver, so one look tells all that a new machine lacks.
void finish_broken_chain(report::Findings& findings) {
  constexpr auto kModuleLink = static_cast<size_t>(system::Link::kModule);
  if (findings.checks.size() <= kModuleLink && !installed_cuda_majors().empty()) {
    skip_links_before(kModuleLink, findings);
    add_links(findings,
              [](const LinkWatcher& holds) { reach_libraries(any_cuda_target(), holds); });
  }
  skip_links_before(system::kLinkNames.size(), findings);
}

}  // namespace

ChosenDevice walk_chain(const DeviceRequest& request, report::Findings& findings) {
  ChosenDevice device;
  const auto open = [&](const LinkWatcher& holds) {
    device = open_gpu(system::survey_gpus(), request, holds);
  };
  if (request.kind == DeviceRequest::Kind::kCpu) {
    device = choose_device(request);
  } else if (!add_links(findings, open)) {
    finish_broken_chain(findings);
    return device;
  }
  findings.device = device_record(device.backend->device());
  return device;
}

void try_small_jobs(const ChosenDevice& device, report::Findings& findings) {
  for (const auto& [name, job] : {std::pair{"matrix_product", &multiply_known_matrices},
                                  {"exp", &exponentiate_many},
                                  {"convolution", &convolve_both_ways}}) {
    if (findings.decisive() != nullptr) {
      findings.checks.push_back({name, report::Outcome::kSkip, after_failure(findings)});
      continue;
    }
    const std::string where = "on " + where_it_ran(device.backend->device()) + ": ";
    try {
      findings.checks.push_back({name, report::Outcome::kPass, where + job(device)});
    } catch (const Error& error) {
      findings.checks.push_back(
          {name, report::Outcome::kFail, where + error.what(), error.status()});
    }
  }
}

report::Findings run_doctor(const DeviceRequest& request) {
  report::Findings findings{"doctor"};
  const ChosenDevice device = walk_chain(request, findings);
  if (device.gpu) {
    note_doubts(*device.gpu, findings.checks[static_cast<int>(system::Link::kGpu)]);
  }
  if (device.gpu && system::ask_driver().gpus.size() > 1) {
    Finding& gpu = findings.checks[static_cast<int>(system::Link::kGpu)];
    for (const std::string& limit : system::limits_on_nccl()) {
      gpu.outcome = report::Outcome::kWarn;
      gpu.detail += "; " + limit;
    }
  }
  try_small_jobs(device, findings);
  return findings;
}

std::string after_failure(const report::Findings& findings) {
  const Finding* failure = findings.decisive();
  return failure == nullptr ? "" : fmt::format("not run, since '{}' failed", failure->name);
}

}  // namespace cnnbench

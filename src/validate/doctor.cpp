#include "validate/doctor.h"

#include <fmt/format.h>

#include <cmath>

#include "backend/probe.h"
#include "check/check.h"
#include "device/module_loader.h"
#include "harness/benchmark.h"
#include "harness/steps/setup.h"
#include "models/net.h"
#include "nvidia/gpu_diagnosis.h"
#include "nvidia/gpu_under_load.h"
#include "os/host.h"
#include "plan/lower.h"
#include "text/words.h"

namespace cnnbench {
namespace {

using report::Finding;

constexpr size_t kExpValues = 230400;
constexpr int kExpRepeats = 1000;
constexpr double kExpTolerance = 1e-6;  // CUDA promises two units in the last place

std::string where_it_ran(const DeviceInfo& device) {
  return device.is_gpu() ? fmt::format("gpu:{} ({})", device.index, device.name) : "the CPU";
}

const op::Convolution& first_convolution(const Plan& plan) {
  return std::get<op::Convolution>(plan.ops[0].kind);
}

// Each job returns what it found, or fails with Status::kFailed.
std::string multiply_known_matrices(const ChosenDevice& device) {
  Graph graph({.channels = 3});
  graph.add("product", layer::Dense{.units = 2, .bias = false});
  const Plan plan = lower(graph, {.batch_size = 2, .forward_only = true});
  const op::Convolution& product = first_convolution(plan);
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

// There are two convolutions, because only the second one has a dgrad.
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

// Warns about a GPU that works but would give misleading speeds: it is unlicensed or shared.
void note_doubts(const nvidia::Gpu& gpu, Finding& finding) {
  if (!gpu.nvml) {
    return;
  }
  const std::vector<nvidia::GpuReading> none;
  for (const std::string& concern :
       {licence_concern(*gpu.nvml), GpuUnderLoad{*gpu.nvml, none}.neighbour_concern()}) {
    if (!concern.empty()) {
      finding.outcome = report::Outcome::kWarn;
      finding.detail += "; " + concern;
    }
  }
}

// Adds a finding for each link that `walk` reports, and returns whether all of them work.
bool add_links(report::Findings& findings, const std::function<void(const LinkWatcher&)>& walk) {
  const auto add = [&](report::Outcome outcome, const std::string& detail, Status status) {
    findings.checks.push_back(
        {nvidia::kLinkNames.at(findings.checks.size()), outcome, detail, status});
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
    findings.checks.push_back({nvidia::kLinkNames.at(findings.checks.size()),
                               report::Outcome::kSkip, after_failure(findings)});
  }
}

// The libraries load without a driver, so they are still checked. One run then shows everything
// that a new machine lacks.
void finish_broken_chain(report::Findings& findings) {
  constexpr auto kModuleLink = static_cast<size_t>(nvidia::Link::kModule);
  if (findings.checks.size() <= kModuleLink && !installed_cuda_majors().empty()) {
    skip_links_before(kModuleLink, findings);
    add_links(findings,
              [](const LinkWatcher& holds) { reach_libraries(any_cuda_target(), holds); });
  }
  skip_links_before(nvidia::kLinkNames.size(), findings);
}

}  // namespace

ChosenDevice walk_chain(const DeviceRequest& request, report::Findings& findings) {
  ChosenDevice device;
  const auto open = [&](const LinkWatcher& holds) {
    device = open_gpu(nvidia::survey_gpus(), request, holds);
  };
  if (request.kind == DeviceRequest::Kind::kCpu) {
    device = choose_device(request);
  } else if (!add_links(findings, open)) {
    finish_broken_chain(findings);
    return device;
  }
  findings.device = device_record(device.backend->device(), device.gpu.get());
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
    note_doubts(*device.gpu, findings.checks[static_cast<int>(nvidia::Link::kGpu)]);
  }
  if (const auto broken = device.gpu ? nvidia::ask_nvml().broken_gpus : std::vector<std::string>();
      !broken.empty()) {
    Finding& gpu = findings.checks[static_cast<int>(nvidia::Link::kGpu)];
    gpu.outcome = report::Outcome::kWarn;
    gpu.detail += "; " + join(broken, "; ");
  }
  if (device.gpu && nvidia::ask_driver().gpus.size() > 1) {
    Finding& gpu = findings.checks[static_cast<int>(nvidia::Link::kGpu)];
    for (const std::string& limit : os::limits_on_nccl()) {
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

#include "data/resident/data_set.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "data/resident/image_files.h"
#include "error/error.h"
#include "os/files.h"
#include "text/words.h"

namespace cnnbench {
namespace {

// Maps the usual variants of a file name to one spelling. Examples are train-images.idx3-ubyte and
// TEST_images_idx3_ubyte.gz.
std::string plain_file_name(const std::string& name) {
  std::string plain = lower_case(name);
  std::ranges::replace(plain, '.', '-');
  std::ranges::replace(plain, '_', '-');
  plain.resize(plain.size() - (plain.ends_with("-gz") ? 3 : 0));
  const size_t at = plain.find("t10k");
  return at == std::string::npos ? plain : plain.replace(at, 4, "test");
}

class Listing {
 public:
  // Also lists the subfolders that torchvision, Kaggle and CIFAR-10's archive put the files in.
  explicit Listing(const std::string& folder) : folder_(folder) {
    if (const std::string problem = add(folder); !problem.empty()) {
      refuse("cannot read the folder {}: {}", quote(folder), problem);
    }
    std::vector<std::string> of_torchvision;
    for (const std::string& name : os::names_in(folder)) {
      const std::string inner = os::joined(folder, name);
      if (name == "raw" || name == "cifar-10-batches-bin" || name == "cifar-10-batches-py" ||
          plain_file_name(name).ends_with("-ubyte")) {
        add(inner);
      } else if (os::exists(os::joined(inner, "raw"))) {
        of_torchvision.push_back(inner);
      }
    }
    if (of_torchvision.empty() || mentions("-ubyte") || mentions("batch")) {
      return;
    }
    if (of_torchvision.size() > 1) {
      refuse("both {} and {} may hold a data set: give one of them as --data_dir",
             quote(of_torchvision[0]), quote(of_torchvision[1]));
    }
    add(os::joined(of_torchvision[0], "raw"));
  }

  // The files that path_of has returned.
  const std::vector<std::string>& used() const { return used_; }

  bool mentions(const std::string& part) const {
    return std::ranges::any_of(
        paths_, [&](const auto& entry) { return entry.first.find(part) != std::string::npos; });
  }

  bool has(const std::string& plain_name) const { return paths_.contains(plain_name); }

  // A name may have a prefix, as EMNIST's do.
  std::string path_of(const std::string& name) const {
    std::vector<std::string> found;
    for (const auto& [plain, path] : paths_) {
      if (plain.ends_with(plain_file_name(name))) {
        found.push_back(path);
      }
    }
    if (found.empty()) {
      refuse("{} lacks the file {}, gzipped or not", quote(folder_), name);
    }
    if (found.size() > 1) {
      refuse("both {} and {} could be {}: keep one data set in a folder", quote(found[0]),
             quote(found[1]), name);
    }
    return used_.emplace_back(found[0]);
  }

 private:
  // If a file also exists gzipped, the shorter name is taken. Hidden files are skipped, because
  // macOS leaves a hidden companion beside each file.
  std::string add(const std::string& folder) {
    const os::FolderListing listing = os::list_folder(folder);
    for (const auto& [name, kind, is_link] : listing.entries) {
      const std::string path = os::joined(folder, name);
      if (!name.starts_with('.') && kind == os::FileKind::kFile) {
        std::string& kept = paths_.emplace(plain_file_name(name), path).first->second;
        kept = std::pair(path.size(), path) < std::pair(kept.size(), kept) ? path : kept;
      }
    }
    return listing.problem;
  }

  std::string folder_;
  std::map<std::string, std::string> paths_;  // by plain name
  mutable std::vector<std::string> used_;
};

void measure_brightness(ImageSet& set) {
  uint64_t sum = 0;
  uint64_t squares = 0;
  for (const uint64_t byte : set.bytes) {
    sum += byte;
    squares += byte * byte;
  }
  const auto count = static_cast<double>(set.bytes.size());
  const double mean = static_cast<double>(sum) / count;
  const double variance = static_cast<double>(squares) / count - mean * mean;
  set.mean = static_cast<float>(mean);
  set.deviation = variance > 0 ? static_cast<float>(std::sqrt(variance)) : 1;
}

DataSet data_set_of(const std::string& folder, const char* name, ImageSet train, ImageSet test) {
  measure_brightness(train);
  test.mean = train.mean;
  test.deviation = train.deviation;
  const int classes = std::max(std::ranges::max(train.labels), std::ranges::max(test.labels)) + 1;
  return {folder, name, classes, std::make_shared<ImageSet>(std::move(train)),
          std::make_shared<ImageSet>(std::move(test))};
}

DataSet read_mnist(const std::string& folder, const Listing& files) {
  const std::array paths = {
      files.path_of("train-images-idx3-ubyte"), files.path_of("train-labels-idx1-ubyte"),
      files.path_of("t10k-images-idx3-ubyte"), files.path_of("t10k-labels-idx1-ubyte")};
  ImageSet train = read_idx_files(paths[0], paths[1]);
  ImageSet test = read_idx_files(paths[2], paths[3]);
  if (train.height != test.height || train.width != test.width) {
    refuse("{} has images of {}x{}, and {} has them of {}x{}", quote(paths[0]), train.height,
           train.width, quote(paths[2]), test.height, test.width);
  }
  return data_set_of(folder, "mnist", std::move(train), std::move(test));
}

DataSet read_cifar(const std::string& folder, const Listing& files, CifarVersion version) {
  const std::string extension = version == CifarVersion::kBinary ? ".bin" : "";
  std::vector<std::string> batches;
  for (int number = 1; number <= 5; ++number) {
    batches.push_back(files.path_of(fmt::format("data_batch_{}{}", number, extension)));
  }
  const std::string test_batch = files.path_of("test_batch" + extension);
  ImageSet train = read_cifar_files(batches, version);
  return data_set_of(folder, "cifar10", std::move(train), read_cifar_files({test_batch}, version));
}

}  // namespace

std::optional<DataSet> read_data_set(const std::string& folder) {
  const Listing files(folder);
  const bool has_idx = files.mentions("-ubyte");
  const bool has_binary = files.mentions("data-batch-1-bin") || files.mentions("test-batch-bin");
  if (has_idx && has_binary) {
    refuse("{} holds both IDX files and CIFAR-10: keep one data set in a folder", quote(folder));
  }
  if (!has_idx && !has_binary && !files.has("data-batch-1") && !files.has("test-batch")) {
    return std::nullopt;
  }
  DataSet data = has_idx ? read_mnist(folder, files)
                         : read_cifar(folder, files,
                                      has_binary ? CifarVersion::kBinary : CifarVersion::kPython);
  data.files = files.used();
  return data;
}

}  // namespace cnnbench

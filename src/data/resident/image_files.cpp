#include "data/resident/image_files.h"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>

#include "data/resident/pickle.h"
#include "error/error.h"
#include "os/files.h"
#include "text/words.h"

namespace cnnbench {
namespace {

using Bytes = std::vector<uint8_t>;

// zlib passes a file that is not gzipped through as it is.
class DataFile {
 public:
  explicit DataFile(const std::string& path) : name_(quote(path)), file_(nullptr, gzclose) {
    os::require_no_pipe(path);
    file_.reset(gzdopen(os::descriptor_to_read(path), "rb"));
    if (!file_) {
      refuse("cannot read {}: {}", name_, std::strerror(errno));
    }
  }

  const std::string& name() const { return name_; }

  // Returns fewer than `count` bytes at the end of the file. It reads in blocks, so that a false
  // size in a header cannot cause a huge allocation.
  Bytes read(int64_t count) {
    constexpr int64_t kBlockBytes = 1 << 20;
    Bytes bytes;
    while (std::ssize(bytes) < count) {
      const int64_t had = std::ssize(bytes);
      const auto wanted = static_cast<int>(std::min(count - had, kBlockBytes));
      bytes.resize(had + wanted);
      const int got = gzread(file_.get(), &bytes[had], wanted);
      require_no_error();
      if (got < wanted) {
        bytes.resize(had + got);
        break;
      }
    }
    return bytes;
  }

 private:
  void require_no_error() {
    int code = Z_OK;
    gzerror(file_.get(), &code);
    if (code == Z_ERRNO) {
      refuse("cannot read {}: {}", name_, std::strerror(errno));
    }
    if (code != Z_OK) {
      refuse("{} is {}: download it again", name_,
             code == Z_BUF_ERROR ? "truncated in its gzip stream" : "damaged gzip data");
    }
  }

  std::string name_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

void require_idx_magic(DataFile& file, int dimensions) {
  constexpr uint8_t kUnsignedByte = 8;
  const Bytes magic = file.read(4);
  if (magic.size() < 4) {
    refuse("{} is {}", file.name(), magic.empty() ? "empty" : "truncated in its header");
  }
  if (magic[0] != 0 || magic[1] != 0) {
    refuse("{} is not an IDX file: {}", file.name(),
           magic[0] == '<' ? "it looks like a web page, so its download may have failed"
                           : "it does not start with two zero bytes");
  }
  if (magic[2] != kUnsignedByte) {
    refuse("{} holds IDX values of type {:#04x}, and only unsigned bytes (0x08) are read",
           file.name(), magic[2]);
  }
  if (magic[3] != dimensions) {
    refuse("{} does not hold {}: its number of dimensions is {}, not {}", file.name(),
           dimensions == 1 ? "labels" : "images", magic[3], dimensions);
  }
}

struct IdxHeader {
  std::vector<int64_t> sizes;
  int64_t values = 1;
};

IdxHeader read_idx_header(DataFile& file, int dimensions) {
  require_idx_magic(file, dimensions);
  IdxHeader header;
  for (int i = 0; i < dimensions; ++i) {
    const Bytes word = file.read(4);
    if (word.size() < 4) {
      refuse("{} is truncated in its header", file.name());
    }
    header.sizes.push_back(int64_t{word[0]} << 24 | word[1] << 16 | word[2] << 8 | word[3]);
    header.values *= header.sizes.back();
    if (header.values == 0) {
      refuse("{} holds nothing: a size in its header is 0", file.name());
    }
    if (header.values > kMaxImageSetBytes) {
      refuse("{} is past the limit of {}, by the sizes in its header", file.name(),
             binary_size(kMaxImageSetBytes));
    }
  }
  return header;
}

Bytes read_idx_values(DataFile& file, const IdxHeader& header) {
  Bytes values = file.read(header.values);
  if (std::ssize(values) < header.values) {
    refuse("{} is truncated: its header promises {} values, and it has {}", file.name(),
           with_commas(header.values), with_commas(std::ssize(values)));
  }
  if (!file.read(1).empty()) {
    refuse("{} has more than the {} values that its header promises", file.name(),
           with_commas(header.values));
  }
  return values;
}

constexpr int kCifarClasses = 10;

// `planes` has a plane for each colour.
void append_cifar_image(const DataFile& file, int64_t label, const uint8_t* planes, ImageSet& set) {
  if (std::ssize(set.bytes) + set.image_size() > kMaxImageSetBytes) {
    refuse("{} takes the images past the limit of {}", file.name(), binary_size(kMaxImageSetBytes));
  }
  set.labels.push_back(static_cast<uint8_t>(label));
  const int64_t pixels = set.height * set.width;
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    for (int64_t channel = 0; channel < set.channels; ++channel) {
      set.bytes.push_back(planes[channel * pixels + pixel]);
    }
  }
}

void append_cifar_pickle(DataFile& file, ImageSet& set) {
  const Bytes bytes = file.read(kMaxPickleBytes + 1);
  std::vector<int64_t> labels;
  PickledArray images;
  try {
    if (std::ssize(bytes) > kMaxPickleBytes) {
      refuse("it is larger than the limit of {}", binary_size(kMaxPickleBytes));
    }
    const Pickle pickle({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    if (pickle.top().find("labels") == nullptr || pickle.top().find("data") == nullptr) {
      refuse("it is no dictionary with 'labels' and 'data'");
    }
    labels = read_pickled_integers(*pickle.top().find("labels"));
    images = read_pickled_array(*pickle.top().find("data"));
    if (labels.empty() || images.item_bytes != 1 ||
        images.shape != std::vector{std::ssize(labels), set.image_size()}) {
      refuse("it has {} labels, and its 'data' is no array of {} x {} bytes", labels.size(),
             labels.size(), set.image_size());
    }
  } catch (const Error& error) {
    refuse("{} is not a Python batch of CIFAR-10: {}", file.name(), error.what());
  }
  for (size_t n = 0; n < labels.size(); ++n) {
    if (labels[n] < 0 || labels[n] >= kCifarClasses) {
      refuse("{} is not a Python batch of CIFAR-10: its record {} has the label {}", file.name(),
             n + 1, labels[n]);
    }
    append_cifar_image(file, labels[n],
                       reinterpret_cast<const uint8_t*>(&images.bytes[n * set.image_size()]), set);
  }
}

// A record is a label, and then the image.
void append_cifar_records(DataFile& file, ImageSet& set) {
  const int64_t record_bytes = 1 + set.image_size();
  for (int64_t number = 1;; ++number) {
    const Bytes record = file.read(record_bytes);
    if (record.empty() && number > 1) {
      return;
    }
    if (!record.empty() && record[0] >= kCifarClasses) {
      refuse("{} is not a binary batch of CIFAR-10: its record {} has the label {}", file.name(),
             number, record[0]);
    }
    if (std::ssize(record) < record_bytes) {
      refuse("{} is truncated: its record {} has {} of {} bytes", file.name(), number,
             record.size(), record_bytes);
    }
    append_cifar_image(file, record[0], &record[1], set);
  }
}

}  // namespace

ImageSet read_idx_files(const std::string& images_path, const std::string& labels_path) {
  DataFile images(images_path);
  DataFile labels(labels_path);
  const IdxHeader of_images = read_idx_header(images, 3);
  const IdxHeader of_labels = read_idx_header(labels, 1);
  if (of_images.sizes[0] != of_labels.values) {
    refuse("{} has {} images, and {} has {} labels", images.name(), with_commas(of_images.sizes[0]),
           labels.name(), with_commas(of_labels.values));
  }
  return {.height = of_images.sizes[1],
          .width = of_images.sizes[2],
          .bytes = read_idx_values(images, of_images),
          .labels = read_idx_values(labels, of_labels)};
}

ImageSet read_cifar_files(const std::vector<std::string>& paths, CifarVersion version) {
  ImageSet set{.height = 32, .width = 32, .channels = 3};
  for (const std::string& path : paths) {
    DataFile file(path);
    (version == CifarVersion::kBinary ? append_cifar_records : append_cifar_pickle)(file, set);
  }
  return set;
}

}  // namespace cnnbench

#include <gtest/gtest.h>

#include <protozero/pbf_writer.hpp>

#include <bit>

#include "data/resident/pickle.h"
#include "data/streamed/crc32c.h"
#include "data/streamed/shard.h"
#include "data/streamed/tf_example.h"
#include "error/error.h"
#include "harness/checkpoint/checkpoint.h"
#include "harness/steps/setup.h"
#include "os/files.h"
#include "os/process.h"
#include "plan/lower.h"
#include "tests/support/mutations.h"

// Each parser must read or refuse every mutation of a good file. CNNBENCH_FUZZ_RUNS asks for more.
namespace cnnbench {
namespace {

using namespace std::string_literals;

class Parsers : public testing::Test {
 protected:
  void TearDown() override { os::remove_file(path); }

  const std::string& holding(const std::string& bytes) {
    std::FILE* file = std::fopen(path.c_str(), "wb");
    std::fwrite(bytes.data(), 1, bytes.size(), file);
    std::fclose(file);
    return path;
  }

  std::string path = testing::TempDir() + "cnnbench-fuzz-" + std::to_string(os::process_id());
};

std::string example_bytes(bool packs) {
  std::string bytes;
  protozero::pbf_writer example(bytes);
  protozero::pbf_writer features(example, 1);
  const auto add = [&](const char* key, int kind, const auto& fill) {
    protozero::pbf_writer entry(features, 1);
    entry.add_string(1, key);
    protozero::pbf_writer feature(entry, 2);
    protozero::pbf_writer list(feature, kind);
    fill(list);
  };
  add("image/encoded", 1, [](auto& list) { list.add_bytes(1, "JPEG"); });
  const std::array<int64_t, 1> label = {700};
  add("image/class/label", 3, [&](auto& list) {
    packs ? list.add_packed_int64(1, label.begin(), label.end()) : list.add_int64(1, label[0]);
  });
  std::array edge = {0.0F};
  for (const std::string name : {"xmin", "ymin", "xmax", "ymax"}) {
    edge[0] += 0.25F;
    add(("image/object/bbox/" + name).c_str(), 2, [&](auto& list) {
      packs ? list.add_packed_float(1, edge.begin(), edge.end()) : list.add_float(1, edge[0]);
    });
  }
  features.commit();
  return bytes;
}

TEST(Crc32c, BothWaysGiveThePublishedCheckValue) {
  EXPECT_EQ(crc32c("123456789"), 0xE3069283);
  EXPECT_EQ(crc32c_by_table("123456789"), 0xE3069283);
  EXPECT_EQ(crc32c("23456789", crc32c("1")), 0xE3069283);
}

TEST_F(Parsers, TfExample) {
  for (const bool packs : {true, false}) {
    const std::string good = example_bytes(packs);
    const TfExample example = parse_tf_example(good);
    EXPECT_EQ(example.image, "JPEG");
    EXPECT_EQ(example.label, 700);
    const auto [top, left, bottom, right] = example.boxes.at(0);
    EXPECT_EQ((std::array{left, top, right, bottom}), (std::array{0.25F, 0.5F, 0.75F, 1.0F}));
    support::fuzz(good, [](const std::string& bytes) {
      const std::string_view image = parse_tf_example(bytes).image;
      EXPECT_TRUE(image.empty() ||
                  (image.data() >= bytes.data() && &image.back() <= &bytes.back()));
    });
  }
}

TEST_F(Parsers, ShardsNeverGiveAChangedRecord) {
  const auto checked = [](std::string_view bytes) {
    return std::string(bytes) +
           std::string(bytes_of(std::vector{std::rotr(crc32c(bytes), 15) + 0xA282EAD8}));
  };
  const std::string record = example_bytes(true);
  const std::string framed =
      checked(bytes_of(std::vector<uint64_t>{record.size()})) + checked(record);
  support::fuzz(framed + framed, [&](const std::string& bytes) {
    const Shard shard(holding(bytes));
    for (int64_t i = 0; i < shard.count(); ++i) {
      std::string read;
      shard.read(i, read);
      EXPECT_EQ(read, record);
    }
  });
}

TEST_F(Parsers, Pickles) {
  const std::string good =
      "\x80\x04}\x94(\x8c\x04"
      "data\x8c\x01n\x8c\x0c_reconstruct\x93)R(K\x01K\x02K\x01\x86"
      "cnumpy\ndtype\n\x8c\x02u1\x85R(K\x03U\x01|tb\x89"
      "c_codecs\nencode\nX\x03\x00\x00\x00\xc3\xbf!\x85Rtb\x8c\x06labels](K\x07\x8a\x01\x05"
      "eu."s;
  const Pickle pickle(good);
  EXPECT_EQ(read_pickled_array(*pickle.top().find("data")).bytes, "\xff!");
  support::fuzz(good, [](const std::string& bytes) {
    const Pickle changed(bytes);
    if (const Pickled* data = changed.top().find("data")) {
      const PickledArray array = read_pickled_array(*data);
      EXPECT_LE(array.bytes.size(), bytes.size());
    }
    if (const Pickled* labels = changed.top().find("labels")) {
      EXPECT_LE(read_pickled_integers(*labels).size(), bytes.size());
    }
  });
}

TEST_F(Parsers, CheckpointsNeverGiveChangedWeights) {
  Model model{.name = "m", .graph = Graph({.channels = 3})};
  model.graph.add("out", layer::Dense{.units = 2});
  const Plan plan = lower(model.graph, {.optimizer = {UpdateMethod::kAdam}});
  Checkpoint good{.state = {.step = 7}};
  for (TensorId id = 0; id < plan.tensor_count(); ++id) {
    if (plan.tensors[id].is_learned()) {
      good.tensors[plan.tensors[id].name] = initial_values(plan, id);
    }
  }
  write_checkpoint(path, model, plan, good);
  std::string bytes(os::InputFile(path).size(), ' ');
  os::InputFile(path).read(0, bytes);
  support::fuzz(bytes, [&](const std::string& changed) {
    const Checkpoint read = CheckpointFile(holding(changed)).read(model.graph);
    EXPECT_EQ(read.tensors, good.tensors);
    EXPECT_EQ(read.state.step, 7);
  });
}

}  // namespace
}  // namespace cnnbench

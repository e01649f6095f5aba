#include "plan/fusion.h"

#include <algorithm>
#include <map>
#include <set>

namespace cnnbench {
namespace {

// The fuser walks the ops once. Each chain takes the following ops for as long as they continue it.
class Fuser {
 public:
  Fuser(const Plan& plan, const FusionRules& rules)
      : plan_(plan), rules_(rules), readers_(readers(plan)) {}

  std::vector<Fusion> run() {
    std::vector<Fusion> fusions;
    while (next_ < op_count()) {
      first_ = next_;
      Work work = std::visit([&](const auto& s) { return start(s); }, plan_.ops[next_].kind);
      fusions.push_back({{first_, next_}, std::move(work)});
    }
    return fusions;
  }

 private:
  using Work = decltype(Fusion::work);

  int op_count() const { return static_cast<int>(plan_.ops.size()); }
  bool only_next_reads(TensorId tensor) const { return readers_[tensor] == std::vector{next_}; }

  // Takes the next op if it is an S that starts the group or `continues` it.
  template <class S, class Continues>
  const S* take(const Continues& continues) {
    const S* op = peek<S>(next_);
    if (op == nullptr || (next_ > first_ && !(rules_.enabled && continues(*op)))) {
      return nullptr;
    }
    ++next_;
    return op;
  }

  template <class S>
  const S* peek(int position) const {
    return position < op_count() ? std::get_if<S>(&plan_.ops[position].kind) : nullptr;
  }

  // Folds the next Add into the producer of `gradient`. If a backward chain reads the sum, the Add
  // is left to that chain, which can do it with no extra memory traffic.
  FoldedSum take_sum(TensorId gradient) {
    const auto* add = take<op::Add>([&](const auto& s) {
      const auto* activate = peek<op::ActivateGradient>(next_ + 1);
      const auto* bias = peek<op::BiasGradient>(next_ + 1);
      const auto* normalize = peek<op::NormalizeGradient>(next_ + 1);
      const bool starts_chain = (activate != nullptr && activate->dy == s.y) ||
                                (bias != nullptr && bias->dy == s.y) ||
                                (normalize != nullptr && normalize->dy == s.y);
      return rules_.folds && !starts_chain && s.b == gradient && only_next_reads(gradient);
    });
    return add != nullptr ? FoldedSum{add->a, add->y} : FoldedSum{};
  }

  Work start(const op::Convolution& convolution) {
    ++next_;
    ConvolutionChain chain{&convolution};
    if (convolution.pass == Pass::kFprop && plan_.training.forward_only) {
      return inference_chain(convolution);
    }
    if (convolution.pass == Pass::kFprop) {
      chain = fprop_chain(convolution);
    } else if (convolution.pass == Pass::kDgrad && plan_.ops[first_].phase == Phase::kBackward) {
      chain.folded = take_sum(convolution.x);
    }
    if (next_ > first_ + 1 && rules_.accepts && rules_.accepts(chain)) {
      return chain;
    }
    next_ = first_ + 1;
    return ConvolutionChain{&convolution};
  }

  // An activation's gradient is left to a batch norm's gradient that follows it. That kernel reads
  // its whole input anyway, and applies the derivative as it does.
  Work start(const op::PoolGradient& pool) {
    ++next_;
    PoolGradientChain chain{&pool};
    chain.activate = take<op::ActivateGradient>([&](const auto& s) {
      return rules_.folds && pool.window.pooling == Pooling::kMax && s.y == pool.x &&
             kernels::is_rectifier(s.rule.function) && s.dy == pool.dx &&
             only_next_reads(pool.dx) && peek<op::NormalizeGradient>(next_ + 1) == nullptr;
    });
    if (chain.activate != nullptr) {
      chain.bias = take<op::BiasGradient>([&](const auto& s) { return s.dy == chain.result(); });
    } else {
      chain.folded = take_sum(pool.dx);
    }
    return chain;
  }

  ConvolutionChain fprop_chain(const op::Convolution& convolution) {
    ConvolutionChain chain{&convolution};
    chain.statistics = take<op::Statistics>([&](const auto& s) { return s.x == convolution.y; });
    if (chain.statistics == nullptr) {
      chain.bias = take<op::Bias>([&](const auto&) { return only_next_reads(convolution.y); });
    }
    if (chain.bias != nullptr) {
      chain.activate = take<op::Activate>([&](const auto& s) {
        return s.rule.function == Activation::kRelu && only_next_reads(chain.bias->y);
      });
    }
    return chain;
  }

  ConvolutionChain inference_chain(const op::Convolution& convolution) {
    ConvolutionChain chain{&convolution};
    std::vector prefixes{chain};
    const auto extend = [&]<class S>(const S*& slot) {
      const TensorId last = chain.result();
      slot = take<S>([&](const auto&) { return only_next_reads(last); });
      if (slot == nullptr) {
        return;
      }
      if constexpr (std::is_same_v<S, op::Add>) {
        chain.residual = slot->a == last ? slot->b : slot->a;
      }
      prefixes.push_back(chain);
    };
    extend(chain.bias);
    extend(chain.normalize);
    extend(chain.add);
    extend(chain.activate);
    for (; prefixes.size() > 1 && !(rules_.accepts && rules_.accepts(prefixes.back())); --next_) {
      prefixes.pop_back();
    }
    return prefixes.back();
  }

  // Whether the op after the next one is an Add, and is the only reader of both tensors.
  bool are_added_next(TensorId a, TensorId b) const {
    const std::vector after_next{next_ + 1};
    return rules_.paired_norms && peek<op::Add>(next_ + 1) != nullptr &&
           readers_[a] == after_next && readers_[b] == after_next;
  }

  // A tensor of one pixel may have other padding than its input, so a pool with such an output is
  // not fused.
  bool pools_norm(const op::Pool& pool) const {
    const auto* activate = peek<op::Activate>(next_ + 1);
    return rules_.pooled_norms && pool.window.pooling == Pooling::kMax && activate != nullptr &&
           kernels::is_rectifier(activate->rule.function) &&
           readers_[pool.y] == std::vector{next_ + 1} && only_pool_reads(pool.x) &&
           plan_.dims(pool.y).pixels() > 1;
  }

  // The pool's gradient also lists `x` as an input, but back ends read the argmax buffer instead.
  bool only_pool_reads(TensorId x) const {
    return std::ranges::all_of(
        readers_[x], [&](int op) { return op == next_ || peek<op::PoolGradient>(op) != nullptr; });
  }

  Work forward_chain() {
    ForwardChain chain;
    const auto extend = [&](TensorId x, TensorId y) {
      chain.x = chain.x == kNoTensor ? x : chain.x;
      chain.y = y;
    };
    const auto continues = [&](const auto&) {
      return chain.y != kNoTensor && only_next_reads(chain.y);
    };
    const auto never = [](const auto&) { return false; };
    chain.statistics = take<op::Statistics>(never);
    if (chain.statistics != nullptr) {
      chain.x = chain.statistics->x;
    }
    chain.normalize =
        take<op::Normalize>([&](const auto& s) { return s.mean == chain.statistics->mean; });
    if (chain.normalize != nullptr) {
      extend(chain.normalize->x, chain.normalize->y);
      chain.normalize_residual =
          take<op::Normalize>([&](const auto& s) { return are_added_next(chain.y, s.y); });
      chain.pool = take<op::Pool>([&](const auto& s) {
        return s.x == chain.y && chain.normalize->mean != kNoTensor && pools_norm(s);
      });
    }
    if (chain.pool != nullptr) {
      pooled_norms_.insert(chain.y = chain.pool->y);
    }
    chain.bias = take<op::Bias>(never);
    if (chain.bias != nullptr) {
      extend(chain.bias->x, chain.bias->y);
    }
    chain.gate = take<op::Gate>(
        [&](const auto& s) { return s.x == chain.y && chain.pool == nullptr && continues(s); });
    if (chain.gate != nullptr) {
      extend(chain.gate->x, chain.gate->y);
    }
    if (const auto* add = take<op::Add>(continues)) {
      chain.residual = add->b == chain.y ? add->a : add->b;
      extend(add->a, add->y);
    }
    if (chain.normalize_residual != nullptr) {
      chain.residual = chain.normalize_residual->x;
    }
    take_activation(chain);
    chain.mean = take<op::Pool>(
        [&](const auto& s) { return s.x == chain.y && chain.pool == nullptr && is_squeeze(s); });
    return chain;
  }

  // If the activation's gradient reads its input, the chain must be one that it can repeat.
  void take_activation(ForwardChain& chain) {
    const bool is_repeatable =
        chain.residual == kNoTensor && chain.gate == nullptr && chain.pool == nullptr;
    chain.activate = take<op::Activate>([&](const auto& s) {
      return s.x == chain.y && std::ranges::all_of(readers_[s.x], [&](int op) {
               const auto* gradient = peek<op::ActivateGradient>(op);
               return op == next_ || (is_repeatable && gradient != nullptr && gradient->y == s.y);
             });
    });
    if (chain.activate == nullptr) {
      return;
    }
    if (chain.y != kNoTensor && is_repeatable) {
      activation_inputs_[chain.activate->y] = {chain.normalize, chain.bias, chain.x};
    }
    chain.x = chain.x == kNoTensor ? chain.activate->x : chain.x;
    chain.y = chain.activate->y;
  }

  // Whether the pool is the mean of a tensor that is gated later.
  bool is_squeeze(const op::Pool& pool) const {
    return is_global_mean(pool.window, plan_.dims(pool.x)) &&
           std::ranges::any_of(readers_[pool.x], [&](int op) {
             return peek<op::Gate>(op) != nullptr && peek<op::Gate>(op)->x == pool.x;
           });
  }

  // Takes the ops that make the chain's first gradient: a sum, or a gate with or without a mean.
  BackwardChain start_of_backward_chain() {
    const auto never = [](const auto&) { return false; };
    if (const auto* add = take<op::Add>(never)) {
      return {.dy = add->a, .second_dy = add->b, .g = add->y};
    }
    const auto* gate = take<op::Gate>(never);
    if (gate == nullptr) {
      return {};
    }
    const auto* add = peek<op::Add>(next_ + 1);
    const auto* mean = take<op::PoolGradient>([&](const auto& s) {
      const std::vector after_next{next_ + 1};
      return add != nullptr && is_global_mean(s.window, plan_.dims(s.dx)) &&
             readers_[gate->y] == after_next && readers_[s.dx] == after_next;
    });
    next_ += mean != nullptr ? 1 : 0;
    return {.gate = gate, .mean = mean, .dy = gate->x, .g = mean != nullptr ? add->y : gate->y};
  }

  Work backward_chain() {
    BackwardChain chain = start_of_backward_chain();
    chain.activate = take<op::ActivateGradient>(
        [&](const auto& s) { return s.dy == chain.g && only_next_reads(chain.g); });
    if (chain.activate != nullptr) {
      chain.dy = chain.dy == kNoTensor ? chain.activate->dy : chain.dy;
      chain.g = chain.activate->dx;
      chain.activation_input = activation_inputs_[chain.activate->y];
    }
    chain.pool = take<op::PoolGradient>([&](const auto& s) {
      return pooled_norms_.contains(s.y) && chain.gate == nullptr && s.dy == chain.g &&
             only_next_reads(chain.g) && peek<op::NormalizeGradient>(next_ + 1) != nullptr &&
             readers_[s.dx] == std::vector{next_ + 1};
    });
    const auto reads_g = [&](const auto& s) {
      return s.dy == (chain.pool != nullptr ? chain.pool->dx : chain.g);
    };
    chain.bias = take<op::BiasGradient>(reads_g);
    chain.normalize = chain.bias == nullptr ? take<op::NormalizeGradient>(reads_g) : nullptr;
    if (chain.dy == kNoTensor) {
      chain.dy = chain.bias != nullptr ? chain.bias->dy : chain.normalize->dy;
    }
    chain.second_normalize = take<op::NormalizeGradient>([&](const auto& s) {
      return rules_.paired_norms && chain.normalize != nullptr && s.dy == chain.normalize->dy &&
             chain.is_plain() && !s.is_layer_scale() && s.dx != kNoTensor &&
             chain.normalize->dx != kNoTensor;
    });
    chain.g_is_read_later = chain.g != kNoTensor && readers_[chain.g].back() >= next_;
    if (chain.normalize != nullptr && chain.second_normalize == nullptr && chain.pool == nullptr) {
      chain.folded = take_sum(chain.normalize->dx);
    }
    return chain;
  }

  Work start(const op::Statistics&) { return forward_chain(); }
  Work start(const op::Normalize&) { return forward_chain(); }
  Work start(const op::Bias&) { return forward_chain(); }
  Work start(const op::Activate&) { return forward_chain(); }
  Work start(const op::ActivateGradient&) { return backward_chain(); }
  Work start(const op::BiasGradient&) { return backward_chain(); }
  Work start(const op::NormalizeGradient&) { return backward_chain(); }

  Work start(const op::Add&) { return chain_of_this_phase(); }
  Work start(const op::Gate&) { return chain_of_this_phase(); }

  Work chain_of_this_phase() {
    return plan_.ops[next_].phase == Phase::kForward ? forward_chain() : backward_chain();
  }

  Work start(const op::Update&) {
    Updates updates;
    for (; next_ < op_count(); ++next_) {
      updates.ops.push_back(std::get<op::Update>(plan_.ops[next_].kind));
    }
    return updates;
  }

  template <class OpOnItsOwn>
  Work start(const OpOnItsOwn& op) {
    ++next_;
    return SingleOp(op);
  }

  const Plan& plan_;
  const FusionRules& rules_;
  std::vector<std::vector<int>> readers_;
  std::set<TensorId> pooled_norms_;  // the outputs of the pools fused with a batch norm
  std::map<TensorId, ActivationInput> activation_inputs_;  // by the activation's output
  int first_ = 0;
  int next_ = 0;
};

}  // namespace

std::vector<Fusion> fuse(const Plan& plan, const FusionRules& rules) {
  return Fuser(plan, rules).run();
}

}  // namespace cnnbench

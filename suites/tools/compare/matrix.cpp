#include "suites/tools/compare/matrix.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "references/ops/fast/instruction_set.hpp"

namespace qc::compare {
namespace {

/// The most values of a transposed matrix that are held at once.
constexpr Index kTileValues = Index{1} << 23;

template <float (*kDecode)(std::uint32_t)>
void read_halves(const std::byte* source, Values& values) {
  vectorized([source, target = values.data(), count = values.size()] {
#pragma omp simd
    for (Index col = 0; col < count; ++col) {
      std::uint16_t code = 0;
      std::memcpy(&code, source + col * sizeof code, sizeof code);
      target[col] = kDecode(code);
    }
  });
}

void narrow(const std::vector<double>& exact, Values& values) {
  vectorized([source = exact.data(), target = values.data(), count = values.size()] {
#pragma omp simd
    for (Index col = 0; col < count; ++col) target[col] = static_cast<float>(source[col]);
  });
}

/// Multiplies runs of `size` items by the Hadamard matrix. An item is `width` neighbouring values.
void mix(std::span<float> values, Index size, Index width) {
  for (Index half = width; half < size * width; half *= 2) {
    for (Index first = 0; first < std::ssize(values); first += 2 * half) {
      for (Index at = first; at < first + half; ++at) {
        const float difference = values[at] - values[at + half];
        values[at] += values[at + half];
        values[at + half] = difference;
      }
    }
  }
}

}  // namespace

Table Matrix::sample(Range some, Index step) const {
  Table table(some.count, cols);
  Values values(cols);
  const ReadRow read = open();
  for (Index row = 0; row < some.count; ++row) {
    read(some.first + row * step, values);
    table.row(row) = values;
  }
  return table;
}

Values Matrix::flattened() const {
  return Values::Map(sample({0, rows}).data(), size());
}

Matrix tensor_matrix(const Tensor& tensor, Index cols) {
  auto read = [tensor, cols](Index row, Values& values) {
    const std::byte* source = tensor.data() + row * cols * size_of(tensor.dtype());
    switch (tensor.dtype()) {
      case DType::kBF16: return read_halves<decode_bfloat16>(source, values);
      case DType::kF16: return read_halves<decode_float16>(source, values);
      case DType::kF32: std::memcpy(values.data(), source, cols * sizeof(float)); return;
      default:
        for (Index at = row * cols; float& value : values) value = tensor.at(at++);
    }
  };
  return {tensor.size() / cols, cols, [read] { return read; }};
}

Matrix decoded_matrix(Index rows, Index cols, std::function<SharedWeights()> decode) {
  const auto open = [cols, decode = std::move(decode)] {
    return
        [weights = decode(), exact = std::vector<double>(cols)](Index row, Values& values) mutable {
          weights->dequantize_row(row, exact);
          narrow(exact, values);
        };
  };
  return {rows, cols, open};
}

Matrix picked_rows(Matrix whole, Index rows, std::function<Index(Index)> source) {
  const auto open = [open_whole = std::move(whole.open), source = std::move(source)] {
    return [read = open_whole(), source](Index row, Values& values) { read(source(row), values); };
  };
  return {rows, whole.cols, open};
}

Matrix transposed(Matrix matrix) {
  const Index rows = matrix.cols;
  const Index cols = matrix.rows;
  const auto open = [rows, cols, open_stored = std::move(matrix.open)] {
    return [rows, cols, read = open_stored(), held = Range(), tile = Table()](
               Index row, Values& values) mutable {
      if (!held.contains(row)) {
        held = {row, std::clamp<Index>(kTileValues / cols, 1, rows - row)};
        // An odd number of cache lines in a row, or a column would fall into one set of the cache.
        tile.resize(held.count, (ceil_div(cols, 16) | 1) * 16);
        Values stored(rows);
        for (Index col = 0; col < cols; ++col) {
          read(col, stored);
          tile.col(col) = stored.segment(held.first, held.count);
        }
      }
      values = tile.row(row - held.first).head(cols);
    };
  };
  return {rows, cols, open};
}

Matrix scaled(Matrix matrix, Values of_rows, Values of_cols) {
  matrix.open = [open = std::move(matrix.open), of_rows = std::move(of_rows),
                 of_cols = std::move(of_cols)] {
    return [read = open(), of_rows, of_cols](Index row, Values& values) {
      read(row, values);
      if (of_rows.size() != 0) values *= of_rows[row];
      if (of_cols.size() != 0) values *= of_cols;
    };
  };
  return matrix;
}

Matrix rotated(Matrix matrix, Rotation rotation) {
  if (rotation == Rotation{}) return matrix;
  matrix.open = [open = std::move(matrix.open), rotation] {
    return [read = open(), rotation, held = Range(), tile = Table()](Index row,
                                                                     Values& values) mutable {
      if (!held.contains(row)) {
        held = {row - row % rotation.outputs, rotation.outputs};
        tile.resize(held.count, values.size());
        for (Index at = 0; at < held.count; ++at) {
          read(held.first + at, values);
          if (rotation.centered) values -= values.mean();
          mix({values.data(), values.data() + values.size()}, rotation.inputs, 1);
          tile.row(at) = values;
        }
        mix({tile.data(), tile.data() + tile.size()}, rotation.outputs, tile.cols());
      }
      values = tile.row(row - held.first) / std::sqrt(1.0F * rotation.outputs * rotation.inputs);
    };
  };
  return matrix;
}

double median_of(std::vector<double> values) {
  std::erase_if(values, [](double value) { return std::isnan(value); });
  if (values.empty()) return 0;
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

float median_of(const Values& values) {
  return median_of(std::vector<double>(values.begin(), values.end()));
}

}  // namespace qc::compare

#pragma once

#include "lake/files/field.hpp"

// Paimon's row format, in which manifests hold partitions, keys and bounds, and from which buckets are hashed:
//   a byte for the row's kind, a NULL bit for each column, padding | 8 bytes for each column | what does not fit there
namespace keyjoin {

//! What the encoding of a column depends on.
struct BinaryColumn {
	bool operator==(const BinaryColumn &) const = default;
	//! A TIMESTAMPTZ has no nanoseconds.
	bool LosesDigits() const {
		return type.id() == LogicalTypeId::TIMESTAMP_TZ && precision > 6;
	}
	//! Whether values that we find equal are stored alike, so that hashes and bounds say something about them.
	//! pypaimon leaves the nanoseconds out of both.
	bool IsExact() const {
		return !is_padded && !LosesDigits() && type.id() != LogicalTypeId::TIMESTAMP_NS && !type.IsFloating() &&
		       !type.IsNested();
	}

	FieldId id;
	LogicalType type;
	//! A timestamp's digits after the point, or a string's greatest length.
	int64_t precision;
	bool is_padded;
};
using BinaryLayout = vector<BinaryColumn>;

//! It refers to the bytes, which start with the number of columns. Its methods throw BadRecord.
class BinaryRow {
public:
	explicit BinaryRow(string_view serialized);

	Value Get(idx_t position, const BinaryColumn &column) const;
	vector<Value> Values(const BinaryLayout &layout) const;

	idx_t arity = 0;

private:
	string_view Part(idx_t offset, idx_t size) const;
	string_view VariablePart(string_view slot) const;
	Value TimestampIn(string_view slot, const BinaryColumn &column) const;

	string_view bytes;
};

//! None of the values is NULL, and each has the type of its column, which is exact.
int32_t HashOfBinaryRow(const vector<Value> &values, const BinaryLayout &layout);

} // namespace keyjoin

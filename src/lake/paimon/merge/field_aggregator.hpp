#pragma once

#include "lake/paimon/merge/staged_records.hpp"
#include "lake/paimon/paimon_schema.hpp"

namespace keyjoin {

//! One of Paimon's aggregate functions, over one staged column. Each step returns the record that holds its result.
//! A value that it computes overwrites one of its operands, which no other key has a use for.
//! It throws Unreadable for what it does not implement, and where Paimon's own reader fails.
class FieldAggregator {
public:
	FieldAggregator(const PaimonSchema &schema, const Field &field, idx_t column, string function);

	void Start(StagedRecords &records);
	void StartKey() {
		has_first = false;
	}
	RecordId Add(RecordId total, RecordId next);
	RecordId Retract(RecordId total, RecordId taken_back);

private:
	enum Kind : uint8_t { KEY, LAST, LAST_NON_NULL, FIRST, FIRST_NON_NULL, MIN, MAX, SUM, PRODUCT, LISTAGG };
	enum Operation : uint8_t { ADD, SUBTRACT, NEGATE, MULTIPLY, DIVIDE };

	bool IsNull(RecordId record) const {
		return FlatVector::IsNull(*values, record);
	}
	RecordId Combine(RecordId total, RecordId next);
	RecordId Concatenate(RecordId total, RecordId next);
	RecordId Calculate(Operation operation, RecordId target, RecordId operand);
	//! Nothing if an integer is out of range.
	template <class T>
	static optional<T> ResultOf(Operation operation, T left, T right);
	template <class T>
	void CalculateAs(Operation operation, RecordId target, RecordId operand);
	[[noreturn]] void Refuse(const string &what) const;

	string function;
	string column_name;
	idx_t column;
	Kind kind = KEY;
	bool ignores_retractions;
	string delimiter;

	Vector *values = nullptr;
	RecordId null_record = 0;
	RowOrder order {{}};
	bool has_first = false;
};

} // namespace keyjoin

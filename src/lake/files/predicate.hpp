#pragma once

#include "lake/files/field.hpp"

#include <functional>

namespace keyjoin {

//! What is known of one column's values in a file, or in any other set of rows. By default, nothing.
struct ColumnFacts {
	static ColumnFacts Exactly(const Value &value);

	//! NULL where unknown. In DuckDB's order, in which NaN is the greatest number.
	Value lower = Value();
	Value upper = Value();
	bool may_have_null = true;
	bool may_have_value = true;
};

using FactsOf = std::function<ColumnFacts(FieldId)>;

//! A condition in the few forms that bounds can decide. It is used only to skip rows, so it may be weaker than the
//! query's: what has no form here becomes the default, an empty AND, which every row meets.
struct Predicate {
	enum Kind : uint8_t { AND, OR, IN, NOT_EQUAL, BELOW, AT_MOST, ABOVE, AT_LEAST, IS_NULL, NOT_NULL };

	//! Sorts the values.
	static Predicate In(FieldId field, vector<Value> values);

	//! False only if no row with these facts meets it. Bounds must have the types of the values.
	bool MayMatch(const FactsOf &facts_of) const;
	bool MayMatch(const Constants &constants) const;
	//! The same tree, with each comparison replaced.
	Predicate Map(const std::function<Predicate(const Predicate &)> &replace) const;
	bool IsAlwaysTrue() const {
		return kind == AND && children.empty();
	}
	void And(Predicate other);
	//! The values to which it confines a column, if it does.
	optional<vector<Value>> ValuesOf(FieldId column) const;

	Kind kind = AND;
	FieldId field = NO_FIELD_ID;
	//! Never NULL. One, except for IN.
	vector<Value> values;
	vector<Predicate> children;
};

} // namespace keyjoin

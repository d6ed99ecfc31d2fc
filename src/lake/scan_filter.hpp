#pragma once

#include "duckdb/planner/expression.hpp"
#include "lake/files/predicate.hpp"

namespace keyjoin {

//! The conditions on one scan, for planning to skip files by. Whoever reads the rows checks them again.
class ScanFilter {
public:
	//! Its columns are BoundReferenceExpressions whose index is the field's id. A repeated condition is dropped.
	void Add(unique_ptr<Expression> condition);
	//! For a lookup, whose plan is never shared.
	void Add(Predicate keys);

	bool IsEmpty() const {
		return conditions.empty() && !has_keys;
	}
	bool HasKeys() const {
		return has_keys;
	}
	//! What bounds can decide of it.
	const Predicate &Simplified() const {
		return simplified;
	}
	//! False if no row of a partition with these values can match. It evaluates any condition on those columns alone.
	bool Admits(ClientContext &context, const Constants &partition) const;

	//! By structure, in any order.
	bool operator==(const ScanFilter &other) const;

private:
	struct Condition {
		shared_ptr<const Expression> expression;
		//! Whether `simplified` says all that it says.
		bool is_simple;
	};

	vector<Condition> conditions;
	Predicate simplified;
	bool has_keys = false;
};

} // namespace keyjoin

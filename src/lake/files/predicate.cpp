#include "lake/files/predicate.hpp"

namespace keyjoin {

ColumnFacts ColumnFacts::Exactly(const Value &value) {
	return {value, value, value.IsNull(), !value.IsNull()};
}

Predicate Predicate::In(FieldId field, vector<Value> values) {
	std::ranges::sort(values, std::less());
	values.erase(std::ranges::unique(values, std::equal_to()).begin(), values.end());
	return {IN, field, std::move(values)};
}

static bool BoundsMayMatch(const Predicate &predicate, const Value &lower, const Value &upper) {
	auto &values = predicate.values;
	switch (predicate.kind) {
	case Predicate::IN: {
		const auto first = lower.IsNull() ? values.begin() : std::ranges::lower_bound(values, lower, std::less());
		return first != values.end() && (upper.IsNull() || *first <= upper);
	}
	case Predicate::NOT_EQUAL:
		return lower.IsNull() || upper.IsNull() || lower != values[0] || upper != values[0];
	case Predicate::BELOW:
		return lower.IsNull() || lower < values[0];
	case Predicate::AT_MOST:
		return lower.IsNull() || lower <= values[0];
	case Predicate::ABOVE:
		return upper.IsNull() || upper > values[0];
	case Predicate::AT_LEAST:
		return upper.IsNull() || upper >= values[0];
	default:
		return true;
	}
}

bool Predicate::MayMatch(const FactsOf &facts_of) const {
	const auto may_match = [&](const Predicate &child) {
		return child.MayMatch(facts_of);
	};
	if (kind == AND || kind == OR) {
		return kind == AND ? std::ranges::all_of(children, may_match) : std::ranges::any_of(children, may_match);
	}
	const auto facts = facts_of(field);
	return kind == IS_NULL ? facts.may_have_null
	                       : facts.may_have_value && BoundsMayMatch(*this, facts.lower, facts.upper);
}

bool Predicate::MayMatch(const Constants &constants) const {
	return MayMatch([&](FieldId id) {
		const auto found = constants.find(id);
		return found == constants.end() ? ColumnFacts() : ColumnFacts::Exactly(found->second);
	});
}

Predicate Predicate::Map(const std::function<Predicate(const Predicate &)> &replace) const {
	if (kind != AND && kind != OR) {
		return replace(*this);
	}
	Predicate result {kind};
	for (auto &child : children) {
		auto mapped = child.Map(replace);
		if (kind == AND) {
			result.And(std::move(mapped));
		} else if (mapped.IsAlwaysTrue()) {
			return {};
		} else {
			result.children.push_back(std::move(mapped));
		}
	}
	return result;
}

void Predicate::And(Predicate other) {
	if (kind != AND) {
		*this = {.children = {std::move(*this)}};
	}
	if (!other.IsAlwaysTrue()) {
		children.push_back(std::move(other));
	}
}

optional<vector<Value>> Predicate::ValuesOf(FieldId column) const {
	if (kind != AND && kind != OR) {
		return kind == IN && field == column ? optional(values) : std::nullopt;
	}
	vector<Value> all;
	for (auto &child : children) {
		auto confined = child.ValuesOf(column);
		if (confined.has_value() == (kind == AND)) {
			return confined;
		}
		if (confined) {
			all.insert(all.end(), confined->begin(), confined->end());
		}
	}
	return kind == OR ? optional(all) : std::nullopt;
}

} // namespace keyjoin

#include "planner/self_join/self_join.hpp"

#include "duckdb/function/aggregate/distributive_function_utils.hpp"
#include "duckdb/function/function_binder.hpp"
#include "duckdb/planner/logical_operator_deep_copy.hpp"

namespace keyjoin {

//! Types whose `=`, grouping and order are known to agree.
static bool ComparesByValue(const LogicalType &type) {
	using enum LogicalTypeId;
	static constexpr std::array TYPES {BOOLEAN,       DECIMAL,      DATE,         TIME, TIMESTAMP, TIMESTAMP_TZ,
	                                   TIMESTAMP_SEC, TIMESTAMP_MS, TIMESTAMP_NS, BLOB, UUID,      ENUM};
	return type.IsIntegral() || std::ranges::count(TYPES, type.id()) > 0 ||
	       (type.id() == VARCHAR && StringType::GetCollation(type).empty());
}

static bool Holds(const Expressions &expressions, const Expression &wanted) {
	return std::ranges::any_of(expressions, [&](auto &each) { return each->Equals(wanted); });
}

SelfJoin::SelfJoin(ScannedRelation left, ScannedRelation right) : sides {std::move(left), std::move(right)} {
}

optional<SelfJoin> SelfJoin::Match(ScannedRelation left, ScannedRelation right, const Expressions &conditions,
                                   const column_binding_set_t &read) {
	SelfJoin join(std::move(left), std::move(right));
	if (!join.sides[0].HasSameSource(join.sides[1])) {
		return std::nullopt;
	}
	auto read_elsewhere = read;
	for (auto &condition : conditions) {
		if (!join.Covers(*condition)) {
			ForEachColumn(*condition, [&](auto &column) { read_elsewhere.insert(column.binding); });
		} else if (!join.AddCondition(*condition)) {
			return std::nullopt;
		}
	}
	const bool reads_only_keys = std::ranges::all_of(read_elsewhere, [&](ColumnBinding column) {
		const auto source = join.SourceOf(column);
		return !source || join.KeyNumber(*source);
	});
	const bool is_match = !join.keys.empty() && join.differing && !join.KeyNumber(*join.differing) && reads_only_keys &&
	                      join.FiltersAgree();
	return is_match ? optional(std::move(join)) : std::nullopt;
}

bool SelfJoin::Covers(const Expression &condition) const {
	return UsesOnly(condition, {sides[0].table_index, sides[1].table_index});
}

optional_ptr<const Expression> SelfJoin::SourceOf(ColumnBinding column) const {
	const auto *side = std::ranges::find(sides, column.table_index, &ScannedRelation::table_index);
	return side == sides.end() ? nullptr : side->outputs[column.column_index].get();
}

optional<idx_t> SelfJoin::KeyNumber(const Expression &source) const {
	const auto key = std::ranges::find_if(keys, [&](auto &each) { return each->Equals(source); });
	return key == keys.end() ? std::nullopt : optional(static_cast<idx_t>(key - keys.begin()));
}

bool SelfJoin::AddCondition(const Expression &condition) {
	for (auto &side : sides) {
		if (UsesOnly(condition, {side.table_index})) {
			side.conditions.push_back(side.Inlined(condition));
			return true;
		}
	}
	const auto *comparison = dynamic_cast<const BoundComparisonExpression *>(&condition);
	const auto source_of = [&](const Expression &operand) {
		const auto *column = dynamic_cast<const BoundColumnRefExpression *>(&operand);
		return column ? SourceOf(column->binding) : nullptr;
	};
	const auto source = comparison ? source_of(*comparison->left) : nullptr;
	const auto other = comparison ? source_of(*comparison->right) : nullptr;
	if (!source || !other || !source->Equals(*other) || !ComparesByValue(source->return_type)) {
		return false;
	}
	if (condition.GetExpressionType() == ExpressionType::COMPARE_EQUAL) {
		if (!KeyNumber(*source)) {
			keys.push_back(source->Copy());
		}
		return true;
	}
	return condition.GetExpressionType() == ExpressionType::COMPARE_NOTEQUAL &&
	       !std::exchange(differing, source->Copy());
}

bool SelfJoin::UsesOnlyKeys(const Expression &filter) const {
	bool only_keys = true;
	ForEachColumn(filter, [&](auto &column) { only_keys &= KeyNumber(column).has_value(); });
	return only_keys;
}

//! A filter on one side alone would pair its rows with rows that it drops, unless the join drops those too.
bool SelfJoin::FiltersAgree() const {
	const auto has_value = Unary(ExpressionType::OPERATOR_IS_NOT_NULL, differing->Copy());
	return std::ranges::all_of(sides, [&](auto &side) {
		return std::ranges::all_of(side.conditions, [&](auto &filter) {
			return UsesOnlyKeys(*filter) || filter->Equals(*has_value) ||
			       (Holds(sides[0].conditions, *filter) && Holds(sides[1].conditions, *filter));
		});
	});
}

PlanPtr SelfJoin::Aggregate(Binder &binder) {
	auto &left = sides[0];
	auto scan = left.is_shared ? LogicalOperatorDeepCopy(binder, nullptr).DeepCopy(*left.scan) : std::move(*left.scan);
	const auto over_scan = [&get = scan->Cast<LogicalGet>()](const Expression &source) {
		auto result = source.Copy();
		ReplaceColumns(result, [&](BoundColumnRefExpression &column) -> ExpressionPtr {
			auto &ids = get.GetColumnIds();
			const auto id = std::ranges::find(ids, column.binding.column_index, &ColumnIndex::GetPrimaryIndex);
			column.binding = {get.table_index, static_cast<idx_t>(id - ids.begin())};
			return nullptr;
		});
		return result;
	};

	Expressions extremes;
	for (auto &function : {MinFunction::GetFunction(), MaxFunction::GetFunction()}) {
		Expressions arguments;
		arguments.push_back(over_scan(*differing));
		extremes.push_back(FunctionBinder(binder.context).BindAggregateFunction(function, std::move(arguments)));
	}
	group_index = binder.GenerateTableIndex();
	const auto aggregate_index = binder.GenerateTableIndex();
	auto aggregate = make_uniq<LogicalAggregate>(group_index, aggregate_index, std::move(extremes));
	Expressions filters;
	aggregate->grouping_sets.emplace_back();
	for (auto &key : keys) {
		aggregate->grouping_sets[0].insert(aggregate->groups.size());
		aggregate->groups.push_back(over_scan(*key));
		// `=` pairs no NULLs, but GROUP BY would.
		filters.push_back(Unary(ExpressionType::OPERATOR_IS_NOT_NULL, over_scan(*key)));
	}
	for (auto &side : sides) {
		for (auto &condition : side.conditions) {
			if (auto filter = over_scan(*condition); !Holds(filters, *filter)) {
				filters.push_back(std::move(filter));
			}
		}
	}
	aggregate->AddChild(Filtered(std::move(scan), std::move(filters)));

	const auto extreme = [&](idx_t position, const string &name) {
		return ColumnRef(differing->return_type, {aggregate_index, position}, name + "(" + differing->GetName() + ")");
	};
	auto varies = Compare(ExpressionType::COMPARE_NOTEQUAL, extreme(0, "min"), extreme(1, "max"));
	return WithChild(make_uniq<LogicalFilter>(std::move(varies)), std::move(aggregate));
}

void SelfJoin::Redirect(ExpressionPtr &expression) const {
	ReplaceColumns(expression, [&](BoundColumnRefExpression &column) -> ExpressionPtr {
		const auto source = SourceOf(column.binding);
		if (!source) {
			return nullptr;
		}
		const auto key = KeyNumber(*source);
		return key ? ColumnRef(column.return_type, {group_index, *key}, column.GetAlias())
		           : Constant(Value(column.return_type));
	});
}

} // namespace keyjoin

#include "planner/lookup/prepare_lookup_joins.hpp"

#include "duckdb/planner/column_binding_map.hpp"
#include "planner/lookup/join_negotiator.hpp"

namespace keyjoin {

namespace {
//! What a LIMIT above an operator asks of it.
struct RowDemand {
	optional<idx_t> rows;
	//! No operator in between drops a row, so no more than `rows` are ever read.
	bool is_exact = false;
};
} // namespace

static RowDemand DemandOnFirstChild(const LogicalOperator &op, RowDemand demand) {
	if (const auto *join = dynamic_cast<const LogicalLookupJoin *>(&op)) {
		// The join reads all of its input first. Only an exact demand, as a LIMIT below it, can cut that short.
		const bool keeps_every_row = join->join_type == JoinType::LEFT || join->join_type == JoinType::MARK;
		return demand.is_exact && keeps_every_row ? demand : RowDemand();
	}
	switch (op.type) {
	case LogicalOperatorType::LOGICAL_LIMIT: {
		auto &limit = op.Cast<LogicalLimit>();
		const auto offset_type = limit.offset_val.Type();
		if (limit.limit_val.Type() != LimitNodeType::CONSTANT_VALUE ||
		    (offset_type != LimitNodeType::UNSET && offset_type != LimitNodeType::CONSTANT_VALUE)) {
			return {};
		}
		const auto offset = offset_type == LimitNodeType::UNSET ? 0 : limit.offset_val.GetConstantValue();
		return {limit.limit_val.GetConstantValue() + offset, true};
	}
	case LogicalOperatorType::LOGICAL_PROJECTION:
		return demand;
	case LogicalOperatorType::LOGICAL_FILTER:
	case LogicalOperatorType::LOGICAL_UNNEST:
		return {demand.rows, false};
	default:
		return IsJoin(op) ? RowDemand {demand.rows, false} : RowDemand();
	}
}

//! Outputs are positional, so an unread one becomes NULL and keeps its place.
static void DropUnreadOutputs(LogicalLookupJoin &join, const column_binding_set_t &read_columns) {
	for (idx_t i = 0; i < join.output_count; i++) {
		if (!read_columns.contains({join.table_index, i})) {
			join.expressions[i] = Constant(Value(join.expressions[i]->return_type));
		}
	}
}

static void Prepare(ClientContext &context, PlanPtr &op, const column_binding_set_t &read_columns, RowDemand demand) {
	const auto child_demand = DemandOnFirstChild(*op, demand);
	for (idx_t i = 0; i < op->children.size(); i++) {
		const bool is_union = op->type == LogicalOperatorType::LOGICAL_UNION;
		Prepare(context, op->children[i], read_columns,
		        is_union ? RowDemand {demand.rows, false}
		        : i == 0 ? child_demand
		                 : RowDemand());
	}
	auto *join = dynamic_cast<LogicalLookupJoin *>(op.get());
	if (!join) {
		return;
	}
	DropUnreadOutputs(*join, read_columns);
	auto prepared = NegotiateLookupJoin(context, *join, demand.rows);
	auto input = std::move(join->children[0]);
	if (child_demand.rows && *child_demand.rows < NumericLimits<int32_t>::Maximum()) {
		const auto rows = static_cast<int64_t>(*child_demand.rows);
		input =
		    WithChild(make_uniq<LogicalLimit>(BoundLimitNode::ConstantValue(rows), BoundLimitNode()), std::move(input));
	}
	op = WithChild(std::move(prepared), std::move(input));
}

void PrepareLookupJoins(ClientContext &context, PlanPtr &plan) {
	if (!AnyOperator(*plan, [](LogicalOperator &op) { return dynamic_cast<LogicalLookupJoin *>(&op) != nullptr; })) {
		return;
	}
	column_binding_set_t read_columns;
	ForEachColumn(*plan, [&](auto &column) { read_columns.insert(column.binding); });
	Prepare(context, plan, read_columns, {});
}

} // namespace keyjoin

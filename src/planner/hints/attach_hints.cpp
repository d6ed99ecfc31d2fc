#include "planner/hints/attach_hints.hpp"

#include "duckdb/planner/operator/logical_dependent_join.hpp"
#include "planner/lookup/logical_lookup_join.hpp"

namespace keyjoin {

//! For an uncorrelated EXISTS or scalar subquery. The binder numbers its aggregate before its projection, and a written
//! query's after.
static bool IsCrossWithOneValue(LogicalOperator &op) {
	if (op.type != LogicalOperatorType::LOGICAL_CROSS_PRODUCT) {
		return false;
	}
	auto &right = *op.children[1];
	const auto is_aggregate = [](LogicalOperator &each) {
		return each.type == LogicalOperatorType::LOGICAL_AGGREGATE_AND_GROUP_BY;
	};
	return is_aggregate(right) ||
	       (right.type == LogicalOperatorType::LOGICAL_PROJECTION && is_aggregate(*right.children[0]) &&
	        right.children[0]->GetTableIndex()[0] < right.GetTableIndex()[0]);
}

static bool IsSubqueryJoin(LogicalOperator &op) {
	const auto *dependent = dynamic_cast<LogicalDependentJoin *>(&op);
	return dependent ? !dependent->is_lateral_join : JoinTypeOf(op) == JoinType::MARK || IsCrossWithOneValue(op);
}

static optional_ptr<LogicalOperator> ChildThatHintsRiseFrom(LogicalOperator &op) {
	if (op.type == LogicalOperatorType::LOGICAL_MATERIALIZED_CTE) {
		return op.children[1].get();
	}
	const bool passes_first = op.type == LogicalOperatorType::LOGICAL_INTERSECT ||
	                          op.type == LogicalOperatorType::LOGICAL_EXCEPT || IsSubqueryJoin(op) ||
	                          (op.children.size() == 1 && !dynamic_cast<LogicalLookupJoin *>(&op));
	return passes_first ? op.children[0].get() : nullptr;
}

vector<const RelationHint *> HintsRisingFrom(LogicalOperator &op, const vector<RelationHint> &hints) {
	vector<const RelationHint *> rising;
	for (optional_ptr<LogicalOperator> next = op; next; next = ChildThatHintsRiseFrom(*next)) {
		for (auto &hint : hints) {
			if (hint.strategy && std::ranges::count(next->GetTableIndex(), hint.table_index) > 0) {
				rising.push_back(&hint);
			}
		}
	}
	return rising;
}

namespace {

struct HintCarrier : BoundConstantExpression {
	explicit HintCarrier(HintedJoin join) : BoundConstantExpression(Value::BOOLEAN(true)), join(std::move(join)) {
	}

	HintedJoin join;
};

class HintAttacher {
public:
	HintAttacher(ClientContext &context, const vector<RelationHint> &hints) : context(context), hints(hints) {
	}

	void Attach(PlanPtr &op) {
		for (auto &child : op->children) {
			Attach(child);
		}
		if (!IsJoin(*op) || IsCrossWithOneValue(*op)) {
			return;
		}
		HintedJoin join {};
		for (idx_t side = 0; side < 2; side++) {
			join.tables[side] = op->children[side]->GetColumnBindings()[0].table_index;
			join.hints[side] = side == 0 && IsSubqueryJoin(*op) ? std::nullopt : Winner(*op->children[side]);
		}
		if (join.hints[0] || join.hints[1]) {
			op = WithChild(make_uniq<LogicalFilter>(make_uniq<HintCarrier>(std::move(join))), std::move(op));
		}
	}

	unordered_set<const RelationHint *> attached;

private:
	optional<StrategyHint> Winner(LogicalOperator &side) {
		optional<StrategyHint> winner;
		for (const auto *hint : HintsRisingFrom(side, hints)) {
			attached.insert(hint);
			auto &given = hint->strategy.value();
			if (!winner) {
				winner = given;
			} else if (given.strategy != winner->strategy) {
				WarnOfIgnoredHint(context, given, winner->text + " overrides it");
			}
		}
		return winner;
	}

	ClientContext &context;
	const vector<RelationHint> &hints;
};

} // namespace

void AttachStrategyHints(ClientContext &context, PlanPtr &plan, const vector<RelationHint> &hints) {
	HintAttacher attacher(context, hints);
	attacher.Attach(plan);
	for (auto &hint : hints) {
		if (hint.strategy && !attacher.attached.contains(&hint)) {
			WarnOfIgnoredHint(context, *hint.strategy, hint.relation + " is in no join");
		}
	}
}

optional_ptr<const HintedJoin> CarriedJoin(const Expression &expression) {
	const auto *carrier = dynamic_cast<const HintCarrier *>(&expression);
	return carrier ? &carrier->join : nullptr;
}

} // namespace keyjoin

// LIMIT 5 OFFSET 2            LIMIT 5 OFFSET 2
//   PROJECTION          =>      PROJECTION
//     LAKE SCAN                   LAKE SCAN limit: 7
//
// It runs last, when the filters have found their places. One that is left between the two stops it.
#include "duckdb/main/config.hpp"
#include "duckdb/main/extension/extension_loader.hpp"
#include "duckdb/optimizer/optimizer_extension.hpp"
#include "duckdb/planner/operator/logical_get.hpp"
#include "duckdb/planner/operator/logical_limit.hpp"
#include "lake/lake_scan.hpp"

namespace keyjoin {

static optional<idx_t> RowsNeededBy(const LogicalLimit &limit) {
	const bool has_offset = limit.offset_val.Type() != LimitNodeType::UNSET;
	if (limit.limit_val.Type() != LimitNodeType::CONSTANT_VALUE ||
	    (has_offset && limit.offset_val.Type() != LimitNodeType::CONSTANT_VALUE)) {
		return std::nullopt;
	}
	return limit.limit_val.GetConstantValue() + (has_offset ? limit.offset_val.GetConstantValue() : 0);
}

static void PassLimitDown(LogicalOperator &op, optional<idx_t> limit) {
	if (op.type == LogicalOperatorType::LOGICAL_GET) {
		auto &get = op.Cast<LogicalGet>();
		if (auto *scan = dynamic_cast<LakeScan *>(get.bind_data.get()); scan && get.table_filters.filters.empty()) {
			scan->limit = limit;
		}
	}
	if (op.type != LogicalOperatorType::LOGICAL_PROJECTION) {
		limit = op.type == LogicalOperatorType::LOGICAL_LIMIT ? RowsNeededBy(op.Cast<LogicalLimit>()) : std::nullopt;
	}
	for (auto &child : op.children) {
		PassLimitDown(*child, limit);
	}
}

void RegisterLakeLimitRule(ExtensionLoader &loader) {
	OptimizerExtension rule;
	rule.optimize_function = [](OptimizerExtensionInput &, unique_ptr<LogicalOperator> &plan) {
		PassLimitDown(*plan, std::nullopt);
	};
	OptimizerExtension::Register(DBConfig::GetConfig(loader.GetDatabaseInstance()), rule);
}

} // namespace keyjoin

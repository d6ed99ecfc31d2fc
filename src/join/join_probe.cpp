#include "join/join_probe.hpp"

namespace keyjoin {

static bool AsksOnlyExistence(JoinType type) {
	return type == JoinType::SEMI || type == JoinType::ANTI;
}

JoinProbe::JoinProbe(ClientContext &context, BuildSide &side)
    : spec(side.spec), finder(side.NewFinder(context)), residual(context, spec.residual) {
	auto types = spec.probe_types;
	types.insert(types.end(), spec.build_types.begin(), spec.build_types.end());
	pairs.InitializeEmpty(types);
}

bool JoinProbe::EmitPairs(DataChunk &probe, RowMask &matched, DataChunk &output) {
	if (!std::exchange(is_started, true)) {
		finder->Start(probe);
	}
	const bool is_settled = AsksOnlyExistence(spec.type) && matched.count() == probe.size();
	if (is_settled || (candidates.probe_rows.begin == candidates.probe_rows.end && !finder->Next(candidates))) {
		candidates.probe_rows = {0, 0};
		return is_started = false;
	}
	auto count = GatherPairs(matched);
	if (spec.residual && count > 0) {
		count = ApplyResidual(probe, count);
	}
	for (idx_t i = 0; i < count; i++) {
		matched[probe_rows.get_index(i)] = true;
	}
	for (idx_t i = 0; candidates.matched && i < count; i++) {
		candidates.matched[build_rows.get_index(i)].store(true, std::memory_order_relaxed);
	}
	if (count > 0 && output.ColumnCount() == pairs.ColumnCount()) {
		output.Slice(probe, probe_rows, count);
		output.Slice(*candidates.rows, build_rows, count, probe.ColumnCount());
	}
	return true;
}

idx_t JoinProbe::GatherPairs(const RowMask &matched) {
	const bool needs_one = AsksOnlyExistence(spec.type);
	idx_t count = 0;
	for (auto &row = candidates.probe_rows.begin; row < candidates.probe_rows.end; row++) {
		auto &range = candidates.ranges[row];
		if (needs_one && (matched[row] || !spec.residual)) {
			range.end = matched[row] ? range.begin : std::min(range.end, range.begin + 1);
		}
		for (; range.begin < range.end; range.begin++, count++) {
			if (count == STANDARD_VECTOR_SIZE) {
				return count;
			}
			probe_rows.set_index(count, row);
			build_rows.set_index(count, candidates.order.get_index(range.begin));
		}
	}
	return count;
}

idx_t JoinProbe::ApplyResidual(DataChunk &probe, idx_t count) {
	pairs.Slice(probe, probe_rows, count);
	pairs.Slice(*candidates.rows, build_rows, count, probe.ColumnCount());
	const auto passed = residual.Test(pairs);
	idx_t kept = 0;
	for (idx_t i = 0; passed.any() && i < count; i++) {
		probe_rows.set_index(kept, probe_rows.get_index(i));
		build_rows.set_index(kept, build_rows.get_index(i));
		kept += passed[i] ? 1 : 0;
	}
	return kept;
}

//! Puts the wanted rows at `first_column` of the output, and NULL in its other columns.
template <class IS_WANTED>
static void EmitAlone(DataChunk &rows, IS_WANTED is_wanted, idx_t first_column, DataChunk &output) {
	SelectionVector selection(STANDARD_VECTOR_SIZE);
	idx_t count = 0;
	for (idx_t row = 0; row < rows.size(); row++) {
		selection.set_index(count, row);
		count += is_wanted(row) ? 1 : 0;
	}
	if (count == 0) {
		return;
	}
	for (auto &column : output.data) {
		column.Reference(Value(column.GetType()));
	}
	output.Slice(rows, selection, count, first_column);
}

void EmitProbeRows(JoinType type, DataChunk &probe, const RowMask &matched, DataChunk &output) {
	if (IsLeftOuterJoin(type) || AsksOnlyExistence(type)) {
		EmitAlone(probe, [&](idx_t row) { return matched[row] == (type == JoinType::SEMI); }, 0, output);
	}
}

void EmitBuildRows(BuildSide &side, idx_t block, DataChunk &scratch, DataChunk &output) {
	const auto *matched = side.MatchedFlags(block);
	const bool wants_matched = side.spec.type == JoinType::RIGHT_SEMI;
	side.Fetch(block, scratch);
	EmitAlone(
	    scratch, [&](idx_t row) { return matched[row] == wants_matched; }, output.ColumnCount() - scratch.ColumnCount(),
	    output);
}

} // namespace keyjoin

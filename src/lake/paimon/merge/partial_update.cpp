// The merge engine partial-update. A column takes each value that is not NULL, unless it is in a sequence group:
// those columns change together, NULLs and all, when a record's sequence columns are no older than the row's.
#include "formats/text_values.hpp"
#include "lake/files/legacy_time.hpp"
#include "lake/paimon/merge/field_aggregator.hpp"
#include "lake/paimon/merge/merge_engine.hpp"

#include <set>

namespace keyjoin {
namespace {

struct SequenceGroup {
	struct Member {
		idx_t column;
		optional<FieldAggregator> aggregator;
	};

	RowOrder sequence;
	//! Whether a delete that is no older removes the whole row.
	bool removes_row = false;
	//! Only those that are wanted.
	vector<Member> members;
	//! Whose sequence values the row has.
	RecordId newest = 0;
};

class PartialUpdate : public MergeEngine {
public:
	PartialUpdate(const PaimonSchema &schema, MergeRules &rules)
	    : ignores_deletes(IgnoresDeletes(schema)),
	      removes_on_delete(schema.Flag("partial-update.remove-record-on-delete")) {
		static constexpr string_view PREFIX = "fields.";
		static constexpr string_view SUFFIX = ".sequence-group";
		std::set<FieldId> grouped;
		for (auto &[option, members] : schema.options) {
			if (option.starts_with(PREFIX) && string_view(option).substr(PREFIX.size()).ends_with(SUFFIX)) {
				const auto names = option.substr(PREFIX.size(), option.size() - PREFIX.size() - SUFFIX.size());
				AddGroup(schema, rules, schema.ColumnsNamed(names), schema.ColumnsNamed(members), grouped);
			}
		}
		for (idx_t column = 0; column < rules.wanted_count; column++) {
			if (!grouped.contains(rules.fields[column].id)) {
				ungrouped.push_back(column);
			}
		}
	}

	void Start(StagedRecords &records) override {
		for (auto &group : groups) {
			group.sequence.Start(records.columns);
		}
		ForEachAggregator([&](FieldAggregator &aggregator) { aggregator.Start(records); });
	}

	bool Merge(const StagedRecords &records, std::span<const RecordId> history, std::span<RecordId> row) override {
		ForEachAggregator([](FieldAggregator &aggregator) { aggregator.StartKey(); });
		// Paimon starts from the values of a leading retraction, even one that it otherwise ignores.
		StartFrom(IsRetraction(records.kinds[history[0]]) ? history[0] : records.NullRecord(), row);
		bool has_insert = false;
		bool is_removed = false;
		for (auto record : history) {
			const bool is_retraction = IsRetraction(records.kinds[record]);
			if (is_retraction && !ignores_deletes && Removes(records, record)) {
				is_removed = true;
				StartFrom(record, row);
			} else if (!is_retraction || !ignores_deletes) {
				is_removed = is_removed && (is_retraction || !DecidesPresence(records, record));
				Apply(records, record, row);
			}
			has_insert = has_insert || !is_retraction;
		}
		for (auto &group : groups) {
			for (auto column : group.sequence.columns) {
				if (column < row.size()) {
					row[column] = group.newest;
				}
			}
		}
		return has_insert && !is_removed;
	}

private:
	void AddGroup(const PaimonSchema &schema, MergeRules &rules, const BinaryLayout &sequence,
	              const BinaryLayout &members, std::set<FieldId> &grouped) {
		const auto claim = [&](FieldId id) {
			if (!grouped.insert(id).second) {
				throw Unreadable("the column " + schema.row.Find(id)->name + " in two sequence groups");
			}
		};
		const auto removing = schema.ColumnsNamed(schema.Option("partial-update.remove-record-on-sequence-group"));
		SequenceGroup group {RowOrder(rules.NeedToCompare(schema, sequence))};
		for (auto &column : sequence) {
			claim(column.id);
			group.removes_row = group.removes_row || std::ranges::count(removing, column) > 0;
		}
		for (auto &member : members) {
			if (std::ranges::count(sequence, member) > 0) {
				continue;
			}
			claim(member.id);
			const auto column =
			    static_cast<idx_t>(std::ranges::find(rules.fields, member.id, &Field::id) - rules.fields.begin());
			if (column < rules.wanted_count) {
				auto &field = rules.fields[column];
				group.members.push_back({column});
				if (const auto function = AggregateFunctionOf(schema, field); !function.empty()) {
					group.members.back().aggregator.emplace(schema, field, column, function);
				}
			}
		}
		groups.push_back(std::move(group));
	}

	template <class VISIT>
	void ForEachAggregator(VISIT visit) {
		for (auto &group : groups) {
			for (auto &member : group.members) {
				if (member.aggregator) {
					visit(*member.aggregator);
				}
			}
		}
	}

	void StartFrom(RecordId record, std::span<RecordId> row) {
		std::ranges::fill(row, record);
		for (auto &group : groups) {
			group.newest = record;
		}
	}

	//! A record whose sequence columns are all NULL says nothing about the group.
	static bool Concerns(const SequenceGroup &group, const StagedRecords &records, RecordId record) {
		return group.sequence[record] != group.sequence[records.NullRecord()];
	}

	//! Whether the record is recent enough to remove the row, or to bring it back.
	bool DecidesPresence(const StagedRecords &records, RecordId record) const {
		return groups.empty() || std::ranges::any_of(groups, [&](auto &group) {
			       return group.removes_row && Concerns(group, records, record) &&
			              group.sequence[record] >= group.sequence[group.newest];
		       });
	}

	bool Removes(const StagedRecords &records, RecordId retraction) const {
		if (groups.empty() && !removes_on_delete) {
			throw Unreadable("a retraction under the merge engine partial-update, and no option for what it does");
		}
		return records.kinds[retraction] == RECORD_DELETE && DecidesPresence(records, retraction);
	}

	void Apply(const StagedRecords &records, RecordId record, std::span<RecordId> row) {
		for (auto &group : groups) {
			if (Concerns(group, records, record)) {
				ApplyToGroup(group, records, record, row);
			}
		}
		if (IsRetraction(records.kinds[record])) {
			return;
		}
		for (auto column : ungrouped) {
			row[column] = FlatVector::IsNull(records.columns.data[column], record) ? row[column] : record;
		}
	}

	static void ApplyToGroup(SequenceGroup &group, const StagedRecords &records, RecordId record,
	                         std::span<RecordId> row) {
		const bool is_retraction = IsRetraction(records.kinds[record]);
		const bool is_newest = group.sequence[record] >= group.sequence[group.newest];
		group.newest = is_newest ? record : group.newest;
		for (auto &[column, aggregator] : group.members) {
			auto &total = row[column];
			if (!aggregator) {
				total = !is_newest ? total : is_retraction ? records.NullRecord() : record;
			} else if (is_retraction) {
				total = aggregator->Retract(total, record);
			} else {
				total = is_newest ? aggregator->Add(total, record) : aggregator->Add(record, total);
			}
		}
	}

	const bool ignores_deletes;
	const bool removes_on_delete;
	vector<SequenceGroup> groups;
	//! The wanted columns that are in no group.
	vector<idx_t> ungrouped;
};

} // namespace

unique_ptr<MergeEngine> PartialUpdateEngine(const PaimonSchema &schema, MergeRules &rules) {
	return make_uniq<PartialUpdate>(schema, rules);
}

} // namespace keyjoin

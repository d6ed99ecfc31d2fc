// A byte that picks columns, a byte for the type of the ordering field, and a log file.
#include "lake/hudi/log_blocks.hpp"
#include "targets.hpp"

namespace keyjoin {

static vector<Field> OrderingFields(uint8_t choice) {
	static const vector<vector<LogicalType>> TYPES {{},
	                                                {LogicalType::BIGINT},
	                                                {LogicalType::INTEGER},
	                                                {LogicalType::DOUBLE},
	                                                {LogicalType::VARCHAR},
	                                                {LogicalType::DATE},
	                                                {LogicalType::TIMESTAMP},
	                                                {LogicalType::TIMESTAMP_TZ},
	                                                {LogicalType::DECIMAL(10, 2)},
	                                                {LogicalType::BIGINT, LogicalType::DATE}};
	vector<Field> fields;
	for (auto &type : TYPES[choice % TYPES.size()]) {
		fields.push_back(Field::Of(choice < 0x80 ? "micros" : "millis", type));
	}
	return fields;
}

void FuzzHudiLog(string_view input) {
	const auto skipped = TakeByte(input);
	const auto ordering = OrderingFields(TakeByte(input));
	const HudiSchema schema {.in_milliseconds = {"millis"}};
	const HudiLogFile log {WriteScratchFile("log", input), "20260101000000000"};
	vector<HudiLogBlock> blocks;
	Accepts<NamedError>([&] {
		blocks = LiveLogBlocks(FuzzContext(), {log}, [](const string &instant) { return instant.starts_with("2026"); });
	});
	for (auto &block : blocks) {
		// `Reading` names these.
		Accepts<BadRecord, Unreadable, Exception>([&] {
			block.type == HudiLogBlock::DELETES ? CheckRows(*OpenLogDeletes(FuzzContext(), block, schema, ordering))
			                                    : CheckFile(*OpenLogRecords(FuzzContext(), block), skipped);
		});
	}
}

} // namespace keyjoin

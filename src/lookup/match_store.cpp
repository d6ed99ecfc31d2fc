#include "lookup/match_store.hpp"

#include <bit>

namespace keyjoin {

MatchStore::MatchStore(ClientContext &context, idx_t key_count, idx_t memory_budget_bytes)
    : context(context), last_runs(key_count, NO_RUN), memory_left_bytes(memory_budget_bytes) {
}

uint64_t MatchStore::StoreBlock(string_view block) {
	const lock_guard<mutex> guard(lock);
	if (block.size() <= memory_left_bytes) {
		memory_left_bytes -= block.size();
		auto *copy = blocks.emplace_back(Allocator::Get(context).Allocate(block.size())).get();
		memcpy(copy, block.data(), block.size());
		return std::bit_cast<uint64_t>(copy);
	}
	if (!spill_file) {
		spill_file = make_uniq<LocalFile>(LocalFile::Temporary(context));
	}
	spill_file->WriteAt(spilled_bytes, block);
	return SPILLED | std::exchange(spilled_bytes, spilled_bytes + block.size());
}

string_view MatchStore::BytesAt(uint64_t address, idx_t count, string &spill_buffer) const {
	if ((address & SPILLED) == 0) {
		return {std::bit_cast<const char *>(address), count};
	}
	spill_buffer.resize(count);
	spill_file->ReadAt(address & ~SPILLED, spill_buffer);
	return spill_buffer;
}

MatchStore::RunHeader MatchStore::HeaderAt(uint64_t address) const {
	RunHeader header {};
	if ((address & SPILLED) == 0) {
		memcpy(&header, std::bit_cast<const char *>(address), sizeof(header));
	} else {
		spill_file->ReadAt(address & ~SPILLED, {reinterpret_cast<char *>(&header), sizeof(header)});
	}
	return header;
}

void MatchStore::Prefetch(KeyId key) const {
	// Prefetching NO_RUN or a file offset is harmless.
	__builtin_prefetch(std::bit_cast<const char *>(last_runs[key]));
}

MatchStore::Writer::Writer(MatchStore &store) : store(store) {
}

void MatchStore::Writer::AddRun(KeyId key, uint32_t row_count, string_view rows) {
	run_offsets.emplace_back(key, block.Size());
	block.AppendValue(RunHeader {store.last_runs[key], row_count, NumericCast<uint32_t>(rows.size())});
	block.Append(rows);
}

void MatchStore::Writer::Flush() {
	if (run_offsets.empty()) {
		return;
	}
	const auto address = store.StoreBlock(block.Bytes());
	for (auto [key, offset] : run_offsets) {
		store.last_runs[key] = address + offset;
	}
	block.Clear();
	run_offsets.clear();
}

void MatchStore::Cursor::Open(const MatchStore &store_p, KeyId key) {
	store = &store_p;
	unread_runs.clear();
	for (auto run = store->last_runs[key]; run != NO_RUN; run = store->HeaderAt(run).previous_run) {
		unread_runs.push_back(run);
	}
	LoadNextRun();
}

void MatchStore::Cursor::Close() {
	rows_left = 0;
}

void MatchStore::Cursor::LoadNextRun() {
	rows_left = 0;
	if (unread_runs.empty()) {
		return;
	}
	const auto header = store->HeaderAt(unread_runs.back());
	rows = store->BytesAt(unread_runs.back() + sizeof(RunHeader), header.byte_count, spilled_rows);
	rows_left = header.row_count;
	unread_runs.pop_back();
}

void MatchStore::Cursor::DecodeNext(DataChunk &target, idx_t row) {
	DecodeRow(rows, target, row);
	if (--rows_left == 0) {
		LoadNextRun();
	}
}

optional<uint32_t> MatchStore::Cursor::CopyRest(ByteBuffer &target, idx_t max_bytes) {
	uint32_t row_count = 0;
	for (; HasRows(); LoadNextRun()) {
		if (target.Size() + rows.size() > max_bytes || rows_left > NumericLimits<uint32_t>::Maximum() - row_count) {
			return std::nullopt;
		}
		target.Append(rows);
		row_count += rows_left;
	}
	return row_count;
}

} // namespace keyjoin

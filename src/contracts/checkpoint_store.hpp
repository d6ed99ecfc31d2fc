#pragma once

#include "base/cancellation.hpp"
#include "base/json.hpp"
#include "contracts/endpoint.hpp"

// The contract between a pipeline and the place that remembers its progress. docs/checkpoints.md has the formats.
//
// A checkpoint is its metadata, which is written once, and a log with a record for each committed batch. One process
// holds it at a time. A lock or a lease keeps others out, but either can fail: a holder may be paused and wake up after
// it was replaced. So safety comes from the epoch, a number that each new holder raises:
//
//   A  Acquire   Fence -> 1   Commit(7)   paused . . . . . . . . . . . . . . . . .   Commit(8) throws CHECKPOINT.FENCED
//   B                                     Acquire   ReadLog -> 7   Fence -> 2   Commit(8)
namespace keyjoin {

inline constexpr int CHECKPOINT_FORMAT_VERSION = 1;

//! What a checkpoint belongs to. The member names are a stored format.
struct CheckpointMetadata {
	string pipeline_id;
	string pipeline_name;
	//! Where the checkpoint was created.
	string folder;
	std::vector<Endpoint> sources;
	//! For each source, its `StreamCursor::StartingOffsets`.
	Json starting_offsets = Json::array();
	Endpoint sink;
};

//! What one batch leaves in the checkpoint. The member names are a stored format.
struct CommitRecord {
	string pipeline_id;
	//! Counted from 1.
	idx_t batch = 0;
	//! For each source, in the order of the metadata. Null where the batch read nothing from it.
	Json offsets = Json::array();
	//! The offsets stand for all earlier batches too, whose records may be gone.
	bool is_snapshot = false;
	//! The `StagedOutput::details` of the sink, and of the dead letters.
	Json output;
	Json dead_letters;
	//! The rows that each LIMIT has let through, in all batches.
	std::vector<idx_t> limits_used;
	//! The watermarks, and the names of the pieces that hold the open windows and remembered keys. Null without them.
	Json state;
	//! How the sources and the clock stood, where a batch that is repeated has to close the same windows.
	Json input_mark;

	idx_t input_rows = 0;
	idx_t output_rows = 0;
	idx_t total_input_rows = 0;
	idx_t total_output_rows = 0;
	//! From the start of the batch's query until its commit begins. Other batches may run in that time.
	idx_t duration_us = 0;
	//! Of this run so far, without its waits for input. Batches run side by side, so one alone says little.
	double rows_per_second = 0;
	//! Since 1970, in UTC.
	int64_t committed_at_us = 0;
	//! By table. They are kept only on request, as keys may be personal data.
	Json missed_keys;
};

struct StoredRecord {
	CommitRecord record;
	//! The sink's own transaction decides whether this batch is committed, and its outcome is not recorded yet.
	bool is_pending;
};

//! Constructing a store writes nothing. One thread uses it at a time.
//!
//! A write is atomic, and durable once it returns. It throws CHECKPOINT.FENCED, and changes nothing, if another process
//! has raised the epoch. After any other exception it may or may not have happened: call `Fence`, and then `Find`.
//! A read throws CHECKPOINT.DAMAGED or CHECKPOINT.VERSION rather than return anything doubtful.
class CheckpointStore {
public:
	virtual ~CheckpointStore() = default;

	// Anyone may read, as `keyjoin status` does beside a running pipeline.

	//! Nothing if no pipeline has started here. Throws CHECKPOINT.FOREIGN if the place holds something else.
	virtual optional<CheckpointMetadata> ReadMetadata() = 0;
	//! The committed records from the newest snapshot on, oldest first. It follows `ReadMetadata`, as `Find` does.
	virtual vector<CommitRecord> ReadLog() = 0;
	virtual optional<StoredRecord> Find(idx_t batch) = 0;
	//! Whether a running pipeline holds the checkpoint.
	virtual bool IsHeld() = 0;
	//! An object with `message` and `at_us`. Null if there was no error.
	virtual Json LastError() = 0;

	// Only the holder may write. Destruction releases the checkpoint.

	//! Becomes the holder of a checkpoint that exists. Throws CHECKPOINT.LOCKED if a running pipeline holds it.
	//! Where that takes watching a lease, it does so only if `watch` is given, and otherwise believes the lease.
	virtual void Acquire(optional_ptr<const Cancellation> watch) = 0;
	//! Throws CHECKPOINT.FENCED once the store knows that it was taken over. It sends nothing.
	virtual void CheckHeld() const {
	}
	//! Creates the checkpoint and holds it. Throws CHECKPOINT.LOCKED if another process was first.
	virtual void Create(const CheckpointMetadata &metadata) = 0;
	//! Raises the epoch and returns it. From then on no earlier write can take effect, not even one of this process
	//! that is still on its way. It is called before the first batch, and after every failure.
	virtual idx_t Fence() = 0;

	//! Adds the next batch's record to the log.
	virtual void Commit(const CommitRecord &record) = 0;
	//! Stores the next batch's record as pending, in place of any other. One of the two calls below follows, perhaps in
	//! a later run.
	virtual void WritePending(const CommitRecord &record) = 0;
	virtual void ConfirmPending(const CommitRecord &record) = 0;
	virtual void DiscardPending(idx_t batch) = 0;
	//! Replaces the last record by `snapshot`, and removes the earlier ones.
	virtual void Compact(const CommitRecord &snapshot) = 0;
	//! For `keyjoin status`. The caller ignores a failure, as the store may be what failed.
	virtual void RecordError(const Json &error) = 0;

	// A query's state is kept in pieces of a few megabytes, which never change. A piece counts only once a record names
	// it, and its name holds the epoch, so these calls need no fence.

	virtual void PutPiece(const string &name, const string &bytes) = 0;
	virtual optional<string> GetPiece(const string &name) = 0;
	virtual vector<string> ListPieces() = 0;
	virtual void RemovePiece(const string &name) = 0;

	//! For messages, so without credentials. For a folder it is the absolute path.
	string location;
};

} // namespace keyjoin

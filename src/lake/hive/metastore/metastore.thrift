// The calls that a reader makes to a Hive metastore, with only the fields that it uses.
// The names of the calls and the numbers of the fields are the protocol. Enums travel as i32.
namespace cpp keyjoin.hms

struct Column {
  1: string name
  2: string type
}

struct Serde {
  2: string library
  3: map<string, string> parameters
}

struct Storage {
  1: list<Column> columns
  2: string location
  3: string input_format
  7: Serde serde
}

struct Table {
  1: string name
  7: Storage storage
  8: list<Column> partition_columns
  9: map<string, string> parameters
  12: string kind
}

struct Partition {
  1: list<string> values
  6: Storage storage
}

struct Capabilities {
  1: list<i32> values
}

struct TableRequest {
  1: string database
  2: string table
  3: Capabilities capabilities
}

struct TableReply {
  1: Table table
}

struct OpenRequest {
  1: i32 count
  2: string user
  3: string host
  4: string agent
  7: i32 kind
}

struct OpenReply {
  1: list<i64> transactions
}

struct LockedObject {
  1: i32 kind
  2: i32 level
  3: string database
  4: string table
  6: i32 operation
  7: bool is_transactional
}

struct LockRequest {
  1: list<LockedObject> objects
  2: i64 transaction
  3: string user
  4: string host
  5: string agent
}

struct LockReply {
  1: i64 lock
  2: i32 state
}

struct LockId {
  1: i64 lock
  2: i64 transaction
}

struct TransactionId {
  1: i64 transaction
}

struct OpenTransactions {
  1: i64 high_water_mark
  2: list<i64> open_or_aborted
  4: binary aborted_bits
}

struct WriteIdsRequest {
  1: list<string> tables
  2: string valid_transactions
}

struct WriteIds {
  2: i64 high_water_mark
  3: list<i64> invalid
  4: optional i64 first_open
}

struct WriteIdsReply {
  1: list<WriteIds> tables
}

// All of the metastore's exceptions have this shape. These two differ in what we do about them.
exception Failure {
  1: string message
}

exception NoSuchObject {
  1: string message
}

service Metastore {
  list<string> get_all_databases() throws (1: Failure failure)
  list<string> get_all_tables(1: string database) throws (1: Failure failure)
  TableReply get_table_req(1: TableRequest request) throws (1: Failure failure, 2: NoSuchObject missing)
  list<string> get_partition_names(1: string database, 2: string table, 3: i16 most)
      throws (1: NoSuchObject missing, 2: Failure failure)
  list<Partition> get_partitions_by_names(1: string database, 2: string table, 3: list<string> names)
      throws (1: Failure failure, 2: NoSuchObject missing)

  OpenReply open_txns(1: OpenRequest request)
  LockReply lock(1: LockRequest request) throws (1: NoSuchObject missing, 2: NoSuchObject aborted)
  LockReply check_lock(1: LockId request) throws (1: NoSuchObject missing, 2: NoSuchObject aborted, 3: NoSuchObject no_lock)
  void heartbeat(1: LockId request) throws (1: NoSuchObject no_lock, 2: NoSuchObject missing, 3: NoSuchObject aborted)
  void commit_txn(1: TransactionId request) throws (1: NoSuchObject missing, 2: NoSuchObject aborted)
  OpenTransactions get_open_txns()
  WriteIdsReply get_valid_write_ids(1: WriteIdsRequest request) throws (1: NoSuchObject missing, 2: Failure failure)
}

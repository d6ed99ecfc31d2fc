#include "common/error.hpp"
#include "common/text.hpp"
#include "connectors/kafka/kafka_source.hpp"
#include "duckdb/common/types/uuid.hpp"

namespace keyjoin {

//! SQL that turns the column into KafkaHeadersType.
static string HeadersSql(const Options &options, const string &name, const LogicalType &type) {
	const auto column = "query." + QuoteIdentifier(name);
	const auto as_bytes = [](const string &sql, const LogicalType &from) {
		return from.id() == LogicalTypeId::BLOB ? sql : "system.main.encode(" + sql + "::VARCHAR)";
	};
	if (type.id() == LogicalTypeId::STRUCT) {
		return "CASE WHEN " + column + " IS NOT NULL THEN [" +
		       JoinWith(StructType::GetChildTypes(type), ", ",
		                [&](auto &field) {
			                return "{'key': " + QuoteLiteral(field.first) +
			                       ", 'value': " + as_bytes(column + "." + QuoteIdentifier(field.first), field.second) +
			                       "}";
		                }) +
		       "] END";
	}
	const auto entry = type.InternalType() == PhysicalType::LIST ? ListType::GetChildType(type) : LogicalType::SQLNULL;
	if (entry.id() != LogicalTypeId::STRUCT || StructType::GetChildCount(entry) != 2 ||
	    StructType::GetChildName(entry, 0) != "key" || StructType::GetChildName(entry, 1) != "value") {
		options.RejectValue("headers", name + ", of type " + type.ToString(),
		                    "a column that is a map, a struct, or a list of {key, value}");
	}
	const auto entries = type.id() == LogicalTypeId::MAP ? "system.main.map_entries(" + column + ")" : column;
	return "system.main.list_transform(" + entries +
	       R"(, lambda "keyjoin header": {'key': "keyjoin header".key::VARCHAR, 'value': )" +
	       as_bytes("\"keyjoin header\".value", StructType::GetChildType(entry, 1)) + "})";
}

//! It gives each message's value, key and headers.
static string MessagesSql(Options &options, const SinkQuery &query) {
	const auto type_of = [&](const string &name) {
		return std::ranges::find(query.columns, name, &Columns::value_type::first)->second;
	};
	options.TakeChoice("format", {"json"});
	string key_sql = "NULL::BLOB";
	if (const auto given = options.TakeText("key")) {
		const auto name = query.RequireColumn(options, "key", *given);
		key_sql = "query." + QuoteIdentifier(name) + (type_of(name).id() == LogicalTypeId::BLOB ? "" : "::VARCHAR");
	}
	auto headers_sql = "NULL::" + KafkaHeadersType().ToString();
	vector<string> left_out;
	if (const auto given = options.TakeText("headers")) {
		left_out.push_back(query.RequireColumn(options, "headers", *given));
		headers_sql = HeadersSql(options, left_out[0], type_of(left_out[0]));
	}
	if (left_out.size() == query.columns.size()) {
		options.RejectValue("headers", left_out[0], "a column beside others, which make the message's value");
	}
	return "SELECT " + query.JsonObjectSql(left_out) + ", " + key_sql + ", " + headers_sql + " FROM " + query.from_sql;
}

namespace {

//! Writes each batch in one transaction, together with a marker that holds the batch's number.
//! The marker is the offset of a consumer group of the pipeline's own, so it needs no topic. Its metadata is the id of
//! the attempt, which tells our pending batch from one that a copy of the checkpoint committed under that number.
class KafkaSink : public Sink {
public:
	KafkaSink(KafkaSettings settings_p, string topic_p, string sql)
	    : settings(std::move(settings_p)), topic(std::move(topic_p)), sql(std::move(sql)) {
		endpoint = example_output = {"kafka", settings.brokers + "/" + topic};
		may_stage_ahead = true;
	}

	string Statement(idx_t) const override {
		return sql;
	}

	bool CommitsItself() const override {
		return true;
	}

	bool Open(const SinkHistory &history, const Cancellation &cancellation) override {
		if (producer && !history.pending_details) {
			return false;
		}
		producer.reset();
		marker_group = "keyjoin-" + history.pipeline_id;
		// The partitioner is that of Java's clients, so that a key goes where they would send it.
		auto opened = make_uniq<KafkaClient>(RD_KAFKA_PRODUCER, settings,
		                                     KafkaConfig {{"transactional.id", marker_group},
		                                                  {"partitioner", "murmur2_random"},
		                                                  {"retry.backoff.ms", "10"}},
		                                     KafkaConfig {{"delivery.report.only.error", "true"}});
		opened->Partitions({topic}, cancellation);
		cluster = opened->ClusterId();
		if (auto &earlier = history.pending_details ? *history.pending_details : history.last_details;
		    earlier.is_object() && earlier.value("cluster", "") != cluster) {
			throw NamedError("KAFKA.OTHER_CLUSTER", {settings.brokers, cluster, earlier.value("cluster", "")});
		}
		// This fences any earlier producer, and settles its transaction.
		opened->RepeatChecked(cancellation,
		                      [&](int wait_ms) { return rd_kafka_init_transactions(opened->Handle(), wait_ms); });
		const auto [marker, attempt] = ReadMarker(cancellation);
		const bool was_committed = history.pending_details && history.pending_details->value("attempt", "?") == attempt;
		if (std::cmp_greater(marker, history.last_batch) && !was_committed) {
			throw NamedError("CHECKPOINT.BEHIND_OUTPUT",
			                 {endpoint.ToString(), to_string(marker), to_string(history.last_batch)});
		}
		if (marker < 0 && history.pending_details) {
			throw NamedError("KAFKA.MARKER_EXPIRED", {to_string(history.last_batch + 1), topic, marker_group});
		}
		if (marker < 0) {
			// So that a crash in the next batch finds one.
			Transact(*opened, history.last_batch, "", nullptr, cancellation);
		}
		producer = std::move(opened);
		return was_committed;
	}

	StagedOutput Stage(idx_t batch, const BatchExecutor &execute) override {
		const shared_ptr<QueryResult> result = execute(sql);
		auto &rows = result->Cast<MaterializedQueryResult>().Collection();
		const auto attempt = UUID::ToString(UUID::GenerateRandomUUID());
		StagedOutput output {rows.Count(), {{"cluster", cluster}, {"attempt", attempt}}};
		if (rows.Count() > 0) {
			output.commit = [this, batch, attempt, result, &rows](const Cancellation &cancellation) {
				Transact(*producer, batch, attempt, &rows, cancellation);
			};
		}
		return output;
	}

	bool Abort() override {
		const auto failed = std::move(producer);
		rd_kafka_error_destroy(rd_kafka_abort_transaction(failed->Handle(), 2000));
		return !has_asked_to_commit;
	}

private:
	//! Negative if there is none.
	pair<int64_t, string> ReadMarker(const Cancellation &cancellation) const {
		KafkaClient reader(
		    RD_KAFKA_CONSUMER, settings, {},
		    {{"group.id", marker_group}, {"enable.auto.commit", "false"}, {"isolation.level", "read_committed"}});
		return reader.CommittedWithNote({topic, 0}, cancellation);
	}

	void Transact(KafkaClient &client, idx_t batch, const string &attempt, const ColumnDataCollection *rows,
	              const Cancellation &cancellation) {
		has_asked_to_commit = false;
		auto *handle = client.Handle();
		const std::unique_ptr<rd_kafka_consumer_group_metadata_t, decltype(&rd_kafka_consumer_group_metadata_destroy)>
		    group(rd_kafka_consumer_group_metadata_new(marker_group.c_str()), rd_kafka_consumer_group_metadata_destroy);
		const auto marker = ToPartitionList({{{topic, 0}, static_cast<int64_t>(batch)}});
		marker->elems->metadata = strdup(attempt.c_str()); // the list frees it
		marker->elems->metadata_size = attempt.size();
		client.RepeatChecked(cancellation, [&](int) { return rd_kafka_begin_transaction(handle); });
		if (rows) {
			for (auto &chunk : rows->Chunks()) {
				Produce(client, chunk, cancellation);
			}
		}
		client.RepeatChecked(cancellation, [&](int wait_ms) {
			return rd_kafka_send_offsets_to_transaction(handle, marker.get(), group.get(), wait_ms);
		});
		client.Repeat(cancellation, [&](int wait_ms) { return rd_kafka_flush(handle, wait_ms); });
		client.Serve();
		has_asked_to_commit = true;
		client.RepeatChecked(cancellation, [&](int wait_ms) { return rd_kafka_commit_transaction(handle, wait_ms); });
	}

	using Headers = std::unique_ptr<rd_kafka_headers_t, decltype(&rd_kafka_headers_destroy)>;

	//! Null for a NULL.
	static string_view BytesAt(Vector &column, idx_t row) {
		return FlatVector::IsNull(column, row) ? string_view() : View(FlatVector::GetData<string_t>(column)[row]);
	}

	static Headers HeadersAt(Vector &column, idx_t row) {
		const auto list = FlatVector::IsNull(column, row) ? list_entry_t(0, 0) : ListVector::GetData(column)[row];
		Headers headers(list.length == 0 ? nullptr : rd_kafka_headers_new(list.length), rd_kafka_headers_destroy);
		for (auto i = list.offset; i < list.offset + list.length; i++) {
			auto &parts = StructVector::GetEntries(ListVector::GetEntry(column));
			const string name(BytesAt(*parts[0], i));
			const auto value = BytesAt(*parts[1], i);
			rd_kafka_header_add(headers.get(), name.c_str(), std::ssize(name), value.data(), std::ssize(value));
		}
		return headers;
	}

	void Produce(KafkaClient &client, DataChunk &chunk, const Cancellation &cancellation) const {
		chunk.Flatten();
		for (idx_t row = 0; row < chunk.size(); row++) {
			const auto value = BytesAt(chunk.data[0], row);
			const auto key = BytesAt(chunk.data[1], row);
			auto headers = HeadersAt(chunk.data[2], row);
			const auto enqueue = [&] {
				return rd_kafka_producev(client.Handle(), RD_KAFKA_VTYPE_TOPIC, topic.c_str(), RD_KAFKA_VTYPE_MSGFLAGS,
				                         RD_KAFKA_MSG_F_COPY, RD_KAFKA_VTYPE_VALUE, value.data(), value.size(),
				                         RD_KAFKA_VTYPE_KEY, key.data(), key.size(), RD_KAFKA_VTYPE_HEADERS,
				                         headers.get(), RD_KAFKA_VTYPE_END);
			};
			auto code = enqueue();
			// It ends when the queue drains, or when its messages time out.
			for (; code == RD_KAFKA_RESP_ERR__QUEUE_FULL; code = enqueue()) {
				cancellation.Check();
				client.Serve(2ms);
			}
			if (code != RD_KAFKA_RESP_ERR_NO_ERROR) {
				client.Serve();
				client.Fail(code);
			}
			std::ignore = headers.release();
		}
	}

	const KafkaSettings settings;
	const string topic;
	const string sql;
	string marker_group;
	string cluster;
	bool has_asked_to_commit = false;
	//! Null after a failure. A new one starts from a known state.
	unique_ptr<KafkaClient> producer;
};

} // namespace

unique_ptr<Sink> CreateKafkaSink(ClientContext &context, const string &target, Options &options,
                                 const SinkQuery &query) {
	const auto address = target.substr(target.find("://") + 3);
	const auto slash = address.rfind('/');
	if (slash == string::npos) {
		throw NamedError("INVALID_URL", {"a Kafka sink", "it names no topic", "kafka://host:9092,host:9092/topic"});
	}
	KafkaSettings settings(context, address.substr(0, slash), options);
	CheckTopicName(options, address.substr(slash + 1));
	return make_uniq<KafkaSink>(std::move(settings), address.substr(slash + 1), MessagesSql(options, query));
}

} // namespace keyjoin

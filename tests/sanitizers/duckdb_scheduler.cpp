// libduckdb is not instrumented, so ThreadSanitizer sees its locks but not its atomics. These functions wrap those in
// which DuckDB's scheduler hands work from one thread to another by an atomic, and announce the same order. Suppressing
// the reports about DuckDB's threads instead would hide the races of our operators, which run on them.

#include "duckdb/common/enums/pending_execution_result.hpp"
#include "duckdb/execution/execution_context.hpp"
#include "duckdb/parallel/event.hpp"
#include "duckdb/parallel/executor_task.hpp"
#include "duckdb/parallel/interrupt.hpp"
#include "wrap.hpp"

using duckdb::Event;
using duckdb::Executor;
using duckdb::ExecutorTask;
using TaskPointer = duckdb::shared_ptr<duckdb::Task>;

// Python's DuckDB is a second copy of the same code, so libduckdb's functions serve for it too.
static constexpr const char *DUCKDB = "libduckdb.so";

// NOLINTBEGIN(misc-use-internal-linkage): the dynamic linker calls these, by their labels

// A task runs after it was queued.

WRAP(DUCKDB, "_ZN6duckdb15ConcurrentQueue7EnqueueERNS_13ProducerTokenENS_10shared_ptrINS_4TaskELb1EEE", void, Enqueue,
     void *queue, void *token, TaskPointer &task) {
	Release(task.get());
	Original<Enqueue>()(queue, token, task);
}

WRAP(DUCKDB,
     "_ZN6duckdb15ConcurrentQueue11EnqueueBulkERNS_13ProducerTokenERNS_6vectorINS_10shared_ptrINS_"
     "4TaskELb1EEELb1ESaIS6_EEE",
     void, EnqueueBulk, void *queue, void *token, duckdb::vector<TaskPointer> &tasks) {
	for (auto &task : tasks) {
		Release(task.get());
	}
	Original<EnqueueBulk>()(queue, token, tasks);
}

WRAP(DUCKDB, "_ZN6duckdb15ConcurrentQueue7DequeueERNS_10shared_ptrINS_4TaskELb1EEE", bool, Dequeue, void *queue,
     TaskPointer &task) {
	const auto found = Original<Dequeue>()(queue, task);
	if (found) {
		Acquire(task.get());
	}
	return found;
}

// The thread that wakes a task may be the last to hold it, and then destroys it after its last run.

WRAP(DUCKDB, "_ZN6duckdb12ExecutorTask7ExecuteENS_17TaskExecutionModeE", duckdb::TaskExecutionResult, RunTask,
     duckdb::Task &task, duckdb::TaskExecutionMode mode) {
	const auto result = Original<RunTask>()(task, mode);
	Release(&task);
	return result;
}

WRAP(DUCKDB, "_ZNK6duckdb14InterruptState8CallbackEv", void, WakeTask, const duckdb::InterruptState &state) {
	struct OpenState : duckdb::InterruptState {
		using InterruptState::current_task;
	};
	const auto task = static_cast<const OpenState &>(state).current_task.lock();
	Original<WakeTask>()(state);
	if (task) {
		Acquire(task.get());
	}
}

// An event is scheduled after its dependencies, and finishes after its tasks.

WRAP(DUCKDB, "_ZN6duckdb5Event18CompleteDependencyEv", void, CompleteDependency, Event &event) {
	Release(&event);
	Original<CompleteDependency>()(event);
}

WRAP(DUCKDB, "_ZN6duckdb8Pipeline8ScheduleERNS_10shared_ptrINS_5EventELb1EEE", void, SchedulePipeline, void *pipeline,
     duckdb::shared_ptr<Event> &event) {
	Acquire(event.get());
	Original<SchedulePipeline>()(pipeline, event);
}

WRAP(DUCKDB, "_ZN6duckdb5Event8SetTasksENS_6vectorINS_10shared_ptrINS_4TaskELb1EEELb1ESaIS4_EEE", void, SetTasks,
     Event &event, void *tasks) {
	Acquire(&event);
	Original<SetTasks>()(event, tasks);
}

WRAP(DUCKDB, "_ZN6duckdb5Event10FinishTaskEv", void, FinishTask, Event &event) {
	Release(&event);
	Original<FinishTask>()(event);
}

WRAP(DUCKDB, "_ZN6duckdb5Event6FinishEv", void, FinishEvent, Event &event) {
	struct OpenEvent : Event {
		using Event::executor;
	};
	Acquire(&event);
	Release(&static_cast<OpenEvent &>(event).executor);
	Original<FinishEvent>()(event);
}

// A query ends after its events or, if it is cancelled, after its tasks.

WRAP(DUCKDB, "_ZN6duckdb8Executor11ExecuteTaskEb", duckdb::PendingExecutionResult, ExecuteTask, Executor &executor,
     bool dry_run) {
	const auto result = Original<ExecuteTask>()(executor, dry_run);
	if (result == duckdb::PendingExecutionResult::EXECUTION_FINISHED) {
		Acquire(&executor);
	}
	return result;
}

WRAP(DUCKDB, "_ZN6duckdb12ExecutorTaskD2Ev", void, DestroyTask, ExecutorTask &task) {
	Release(&task.executor);
	Acquire(&task.executor);
	Original<DestroyTask>()(task);
}

WRAP(DUCKDB, "_ZN6duckdb8Executor11CancelTasksEv", void, CancelTasks, Executor &executor) {
	Acquire(&executor);
	Original<CancelTasks>()(executor);
	Acquire(&executor);
}

// A round of a recursive CTE ends after its events.

WRAP(DUCKDB, "_ZNK6duckdb20PhysicalRecursiveCTE25ExecuteRecursivePipelinesERNS_16ExecutionContextE", void, RunRound,
     void *cte, duckdb::ExecutionContext &context) {
	static const auto executor_of = reinterpret_cast<decltype(&Executor::Get)>(
	    FindOriginal(DUCKDB, "_ZN6duckdb8Executor3GetERNS_13ClientContextE"));
	Original<RunRound>()(cte, context);
	Acquire(&executor_of(context.client));
}

// Work that is shared out apart from a query's plan, such as finding a JSON file's types, ends after its tasks.

WRAP(DUCKDB, "_ZN6duckdb12TaskExecutor10FinishTaskEv", void, FinishSharedTask, void *executor) {
	Release(executor);
	Original<FinishSharedTask>()(executor);
}

WRAP(DUCKDB, "_ZN6duckdb12TaskExecutor11WorkOnTasksEv", void, WorkOnSharedTasks, void *executor) {
	Original<WorkOnSharedTasks>()(executor);
	Acquire(executor);
}

// NOLINTEND(misc-use-internal-linkage)

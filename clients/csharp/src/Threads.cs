using System.Collections.Concurrent;

namespace Custody;

/// <summary>A context for a game loop that has none. What is posted to it runs when the loop calls <see cref="RunPending"/>.</summary>
public sealed class MainThread : SynchronizationContext
{
    private readonly ConcurrentQueue<(SendOrPostCallback Call, object? State)> pending = new();

    /// <inheritdoc/>
    public override void Post(SendOrPostCallback d, object? state) => pending.Enqueue((d, state));

    /// <summary>Is not supported, because it would block.</summary>
    public override void Send(SendOrPostCallback d, object? state) => throw new NotSupportedException("MainThread supports only Post");

    /// <inheritdoc/>
    public override SynchronizationContext CreateCopy() => this;

    /// <summary>Runs what was posted before this call. It never waits.</summary>
    public void RunPending()
    {
        var outer = Current;
        SetSynchronizationContext(this);
        try
        {
            for (var left = pending.Count; left > 0 && pending.TryDequeue(out var next); left--) next.Call(next.State);
        }
        finally
        {
            SetSynchronizationContext(outer);
        }
    }
}

/// <summary>Runs the game's code where the game wants it, and keeps its exceptions from ending the process.</summary>
internal sealed class Callbacks(CustodyOptions options) : SynchronizationContext
{
    private readonly LinkedList<Action> due = new();

    public void Post(Action call)
    {
        if (options.Context is not { } context)
        {
            ThreadPool.UnsafeQueueUserWorkItem(_ => call(), null);
            return;
        }
        LinkedListNode<Action> node;
        lock (due) node = due.AddLast(call);
        try
        {
            context.Post(_ => Run(node), null);
        }
        catch (Exception)
        {
            // A context refuses work once its loop has ended, and the last updates must still be made.
            ThreadPool.UnsafeQueueUserWorkItem(_ => Run(node), null);
        }
    }

    public override void Post(SendOrPostCallback d, object? state) => Post(() => d(state));

    public override SynchronizationContext CreateCopy() => this;

    /// <summary>Runs callbacks on this thread until a task has ended, since this may be the thread that they wait for.</summary>
    public void ServeUntil(Task end)
    {
        var outer = Current;
        SetSynchronizationContext(this);
        try
        {
            for (var ended = false; !ended;)
            {
                ended = Task.WaitAny([end], 1) == 0;
                List<LinkedListNode<Action>> all = [];
                lock (due)
                {
                    for (var node = due.First; node is not null; node = node.Next) all.Add(node);
                }
                all.ForEach(Run);
            }
        }
        finally
        {
            SetSynchronizationContext(outer);
        }
    }

    /// <summary>Returns a task that ends with the callback's, and never fails.</summary>
    public Task RunAsync(Func<Task> callback)
    {
        var ended = Waits.Signal<bool>();
        Post(async () =>
        {
            try
            {
                await callback().ConfigureAwait(false);
            }
            catch (Exception error)
            {
                Report(error);
            }
            ended.SetResult(true);
        });
        return ended.Task;
    }

    public void Report(Exception error) => Post(() =>
    {
        try
        {
            options.OnError(error);
        }
        catch (Exception failure)
        {
            Console.Error.WriteLine($"custody: OnError failed with {failure} when it was told of {error}");
        }
    });

    private void Run(LinkedListNode<Action> node)
    {
        lock (due)
        {
            if (node.List is null) return;
            due.Remove(node);
        }
        node.Value();
    }
}

/// <summary>
/// The context of one run of a transaction's function. It runs one piece of the function at a time, and counts the work that
/// is left, so that an async lambda that nobody awaits cannot change a value behind the commit.
/// </summary>
internal sealed class Strand(Callbacks callbacks, Action<Exception> fail) : SynchronizationContext
{
    private int open;
    private bool running;
    private Action? afterPiece;

    public object Gate { get; } = new();

    public bool Idle => Volatile.Read(ref open) == 0;

    public override void OperationStarted() => Interlocked.Increment(ref open);

    public override void OperationCompleted() => Interlocked.Decrement(ref open);

    public override SynchronizationContext CreateCopy() => this;

    /// <summary>Runs an action as soon as no piece is running, and before the game's thread goes on to anything else.</summary>
    public void Between(Action action)
    {
        lock (Gate)
        {
            if (running) afterPiece = action;
            else action();
        }
    }

    public override void Post(SendOrPostCallback d, object? state)
    {
        OperationStarted();
        callbacks.Post(() =>
        {
            lock (Gate)
            {
                var outer = Current;
                SetSynchronizationContext(this);
                running = true;
                try
                {
                    d(state);
                }
                catch (Exception error)
                {
                    fail(error);
                }
                finally
                {
                    SetSynchronizationContext(outer);
                    OperationCompleted();
                    running = false;
                }
                Interlocked.Exchange(ref afterPiece, null)?.Invoke();
            }
        });
    }
}

/// <summary>Knows whether the caller is inside a function whose effects may be undone.</summary>
internal static class Scope
{
    public static readonly AsyncLocal<Tx?> Transaction = new();

    [field: ThreadStatic]
    public static bool Updating { get; set; }

    /// <summary>The refusal of a call that the running update has made.</summary>
    [field: ThreadStatic]
    public static CustodyException? Nested { get; set; }

    /// <summary>Refuses a call that has an effect of its own. The update or the transaction fails too, in case the function swallows the error.</summary>
    public static void CheckOutside(string call)
    {
        if (Updating) throw Nested = CustodyException.Invalid($"{call} cannot be called from an update's function; use a transaction to change several things");
        if (Transaction.Value is not { Committed: false } tx) return;
        var error = CustodyException.Invalid($"{call} cannot be called from a transaction's function, which could not undo it; use the methods of its Tx");
        tx.Fail(error);
        throw error;
    }
}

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
internal sealed class Callbacks(CustodyOptions options)
{
    public void Post(Action call)
    {
        if (options.Context is { } context) context.Post(_ => call(), null);
        else ThreadPool.UnsafeQueueUserWorkItem(_ => call(), null);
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
}

/// <summary>
/// The context of one run of a transaction's function. It runs one piece of the function at a time, and counts the work that
/// is left, so that an async lambda that nobody awaits cannot change a value behind the commit.
/// </summary>
internal sealed class Strand(Callbacks callbacks, Action<Exception> fail) : SynchronizationContext
{
    private int open;

    public object Gate { get; } = new();

    public bool Idle => Volatile.Read(ref open) == 0;

    public override void OperationStarted() => Interlocked.Increment(ref open);

    public override void OperationCompleted() => Interlocked.Decrement(ref open);

    public override SynchronizationContext CreateCopy() => this;

    public override void Post(SendOrPostCallback d, object? state)
    {
        OperationStarted();
        callbacks.Post(() =>
        {
            lock (Gate)
            {
                var outer = Current;
                SetSynchronizationContext(this);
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
                }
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

    /// <summary>Refuses a call that has an effect of its own. The transaction fails too, in case the function swallows the error.</summary>
    public static void CheckOutside(string call)
    {
        if (Updating) throw CustodyException.Invalid($"{call} cannot be called from an update's function; use a transaction to change several things");
        if (Transaction.Value is not { Committed: false } tx) return;
        var error = CustodyException.Invalid($"{call} cannot be called from a transaction's function, which could not undo it; use the methods of its Tx");
        tx.Fail(error);
        throw error;
    }
}

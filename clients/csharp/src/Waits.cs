namespace Custody;

/// <summary>
/// Bounded waits. The client's own async code starts with <see cref="Task.Run(Func{Task})"/>, so its awaits capture no context,
/// and a main thread that stalls holds up no save and no heartbeat.
/// </summary>
internal static class Waits
{
    private static readonly Random Jitter = new();

    public static TaskCompletionSource<T> Signal<T>() => new(TaskCreationOptions.RunContinuationsAsynchronously);

    /// <summary>Returns the milliseconds to pause for after some failures.</summary>
    public static int Pause(int failures, int most)
    {
        lock (Jitter) return Jitter.Next(1, Math.Min(10 << Math.Min(failures, 10), most));
    }

    /// <summary>Reports whether the work ended, in any way, before the time or the cancellation.</summary>
    public static async Task<bool> EndsAsync(Task work, TimeSpan time, CancellationToken cancel = default)
    {
        if (work.IsCompleted) return true;
        using var timer = CancellationTokenSource.CreateLinkedTokenSource(cancel);
        await Task.WhenAny(work, Task.Delay(time, timer.Token));
        timer.Cancel();
        return work.IsCompleted;
    }

    /// <summary>Waits for a commit that goes on regardless.</summary>
    public static async Task OutcomeAsync(Task commit, TimeSpan time, CancellationToken cancel)
    {
        if (!await EndsAsync(commit, time, cancel))
        {
            throw new CustodyException(ErrorCode.OutcomeUnknown, $"custody: the commit {(cancel.IsCancellationRequested ? "had begun when the call was cancelled" : $"has no outcome after {time}")}; it goes on");
        }
        await commit;
    }
}

using Custody.Wire;

namespace Custody;

/// <summary>Takes transactions to their outcomes. Those that come while the server is busy share a call.</summary>
internal sealed class Committer(Link link, string holder)
{
    private const int MaxCalls = 4;
    private const int MaxTransactions = 500;
    private const int MaxSize = 2 << 20;

    /// <summary>A call that takes longer, as on a frozen instance or a locked record, holds up no others.</summary>
    private static readonly TimeSpan Stuck = TimeSpan.FromMilliseconds(100);
    private readonly Queue<Queued> queue = new();
    private int calls;

    /// <summary>Commits, or throws. <see cref="ErrorCode.OutcomeUnknown"/> means that there never will be an outcome.</summary>
    public Task<Outcome> CommitAsync(Transaction transaction)
    {
        transaction.RequestId = Link.NewRequestId();
        return SettleAsync(transaction, Link.Remembered);
    }

    /// <summary>Commits what needs no request ID: a save, or checks alone.</summary>
    public async Task<Outcome> SettleAsync(Transaction transaction, TimeSpan time)
    {
        var outcome = await link.DecideAsync(() => Enqueue(transaction), time);
        return outcome.Error is null ? outcome : throw outcome.Error.ToException();
    }

    private Task<Outcome> Enqueue(Transaction transaction)
    {
        var queued = new Queued(transaction);
        lock (queue)
        {
            queue.Enqueue(queued);
            if (calls < MaxCalls)
            {
                calls++;
                _ = Task.Run(KeepSendingAsync);
            }
        }
        return queued.Outcome.Task;
    }

    private async Task KeepSendingAsync()
    {
        while (true)
        {
            var batch = new List<Queued>();
            var size = 0L;
            lock (queue)
            {
                while (batch.Count < MaxTransactions && queue.TryPeek(out var next) && (batch.Count == 0 || size + next.Size <= MaxSize))
                {
                    batch.Add(queue.Dequeue());
                    size += next.Size;
                }
                if (batch.Count == 0)
                {
                    calls--;
                    return;
                }
            }
            await Waits.EndsAsync(SendAsync(batch, Link.AttemptTime + TimeSpan.FromSeconds(size >> 20)), Stuck);
        }
    }

    private async Task SendAsync(List<Queued> batch, TimeSpan time)
    {
        var instance = link.Current;
        try
        {
            var reply = await link.AttemptAsync<Committed>("Commit", new { holder, transactions = batch.ConvertAll(queued => queued.Transaction) }, time, default);
            if (reply.Outcomes.Count != batch.Count) throw new CustodyException(ErrorCode.Unavailable, "custody: the reply states no outcome") { Repeat = true };
            for (var i = 0; i < batch.Count; i++)
            {
                if (reply.Outcomes[i].Error is { Repeat: true } error)
                {
                    link.Avoid(instance);
                    batch[i].Outcome.SetException(error.ToException());
                }
                else
                {
                    batch[i].Outcome.SetResult(reply.Outcomes[i]);
                }
            }
        }
        catch (CustodyException error) when (error.Code == ErrorCode.Invalid && batch.Count > 1)
        {
            // The fault may lie with one of them, or with their sum.
            await Task.WhenAll(batch.Select(queued => SendAsync([queued], time)));
        }
        catch (Exception error)
        {
            foreach (var queued in batch) queued.Outcome.TrySetException(error);
        }
    }

    private sealed class Queued(Transaction transaction)
    {
        public Transaction Transaction { get; } = transaction;
        public long Size { get; } = transaction.Size();
        public TaskCompletionSource<Outcome> Outcome { get; } = Waits.Signal<Outcome>();
    }
}

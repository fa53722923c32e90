using System.Security.Cryptography.X509Certificates;

namespace Custody;

/// <summary>How a client connects and behaves. It is read once, by <see cref="CustodyClient.ConnectAsync"/>.</summary>
public sealed class CustodyOptions
{
    /// <summary>The instances of <c>custody serve</c>. After a failure, calls move to the next.</summary>
    public IReadOnlyList<string> Urls { get; set; } = ["http://127.0.0.1:7480"];

    /// <summary>A token with the role <c>server</c>. Required.</summary>
    public string? Token { get; set; }

    /// <summary>Shown as the holder of this process's sessions. Default: the machine's name.</summary>
    public string Name { get; set; } = Environment.MachineName;

    /// <summary>Turns values into JSON. Default: <c>SystemTextSerializer</c> on .NET 8. Required on .NET Standard.</summary>
    public ISerializer? Serializer { get; set; }

    /// <summary>
    /// Where callbacks, transactions' functions and updates that had to wait are run. Null is the thread pool.
    /// Default: the context of the thread that makes these options.
    /// </summary>
    public SynchronizationContext? Context { get; set; } = SynchronizationContext.Current;

    /// <summary>How long this process may be silent before its records can be taken over. Default: 10 s.</summary>
    public TimeSpan Lease { get; set; } = TimeSpan.FromSeconds(10);

    /// <summary>How often changed sessions are saved. Default: 5 s.</summary>
    public TimeSpan Autosave { get; set; } = TimeSpan.FromSeconds(5);

    /// <summary>How long <c>OnWanted</c>, or a transaction's function, may delay a handoff. Default: 5 s.</summary>
    public TimeSpan Grace { get; set; } = TimeSpan.FromSeconds(5);

    /// <summary>Updates are refused while a change has gone unsaved for this long, and for twice <see cref="Autosave"/>. Default: 30 s.</summary>
    public TimeSpan MaxUnsaved { get; set; } = TimeSpan.FromSeconds(30);

    /// <summary>How long a call waits out an outage, and how long a transaction may take to reach its commit. Default: 30 s.</summary>
    public TimeSpan Patience { get; set; } = TimeSpan.FromSeconds(30);

    /// <summary>A certificate authority to trust for <c>https</c> URLs, besides those of the system.</summary>
    public X509Certificate2? TrustedRoot { get; set; }

    /// <summary>Is told of trouble in the background, such as an outage or a session lost with unsaved changes. Default: standard error.</summary>
    public Action<Exception> OnError { get; set; } = error => Console.Error.WriteLine(error);

    /// <summary>Returns a checked copy, with its defaults filled in.</summary>
    internal CustodyOptions Checked()
    {
        var copy = (CustodyOptions)MemberwiseClone();
        if (Urls is not { Count: > 0 } || !Urls.All(url => Uri.TryCreate(url, UriKind.Absolute, out var uri) && uri.Scheme is "http" or "https"))
        {
            throw CustodyException.Invalid("Urls must have at least one URL, and each must start with http:// or https://");
        }
        copy.Token = Token?.Trim();
        if (string.IsNullOrEmpty(copy.Token) || copy.Token.Any(c => c is < '!' or > '~'))
        {
            throw CustodyException.Invalid("Token is missing, or is not a token");
        }
        foreach (var (name, time) in new[] { (nameof(Lease), Lease), (nameof(Autosave), Autosave), (nameof(Grace), Grace), (nameof(MaxUnsaved), MaxUnsaved), (nameof(Patience), Patience) })
        {
            if (time.TotalMilliseconds < 1 || time.TotalDays > 10) throw CustodyException.Invalid($"{name} must be from 1 ms to 10 days");
        }
        if (MaxUnsaved < 2 * Autosave) copy.MaxUnsaved = 2 * Autosave;
#if NET
        copy.Serializer ??= new SystemTextSerializer();
#else
        if (Serializer is null) throw CustodyException.Invalid("Serializer is required on .NET Standard; add NewtonsoftSerializer.cs from the package to your game");
#endif
        return copy;
    }
}

/// <summary>The rules of a kind.</summary>
public sealed class KindOptions<T>
{
    /// <summary>Returns why a value must not be stored or claimed, or null if it may be.</summary>
    public Func<T, string?>? Validate { get; set; }

    /// <summary>Bring old records up to date. Their count is the schema number, so only ever add to the end.</summary>
    public IReadOnlyList<Action<Fields>> Migrations { get; set; } = [];
}

/// <summary>How a record is claimed, and what its session tells the game.</summary>
public sealed class ClaimOptions<T> where T : class
{
    /// <summary>How long to wait for a live holder to hand over: at most 30 s, the default. With zero, the holder is not asked.</summary>
    public TimeSpan Wait { get; set; } = Link.LongestWait;

    /// <summary>Is called when a claimant or a shutdown wants the record. It has <see cref="CustodyOptions.Grace"/> for last updates.</summary>
    public Func<Session<T>, Task>? OnWanted { get; set; }

    /// <summary>Is called when letters may be waiting. The next call waits for this one's task, for up to <see cref="CustodyOptions.Patience"/>.</summary>
    public Func<Session<T>, Task>? OnMail { get; set; }
}

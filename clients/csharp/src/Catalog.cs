using System.Collections.Concurrent;
using Custody.Wire;

namespace Custody;

/// <summary>The types that this process has declared, and the rules that its updates are held to.</summary>
internal sealed class Catalog(Link link, string holder, Callbacks callbacks)
{
    private readonly ConcurrentDictionary<(string Kind, int Schema), Rules> rules = new();
    private readonly ConcurrentDictionary<(string Kind, string Mailbox, int Schema), object> declarations = new();

    public IEnumerable<string> RuleIds => rules.Values.Select(known => known.Id);

    public Rules? RulesOf(string kind, int schema) => rules.GetValueOrDefault((kind, schema));

    public void Learn(Rules? current)
    {
        if (current is not null) rules[(current.Kind, current.Schema)] = current;
    }

    public async Task DeclareAsync(string kind, string mailbox, int schema, string jsonSchema, CancellationToken cancel)
    {
        var request = new { holder, kind, mailbox, schema, jsonSchema = Json.Name(jsonSchema) };
        Learn((await link.CallAsync<Declared>("Declare", request, cancel).ConfigureAwait(false)).Rules);
        declarations[(kind, mailbox, schema)] = request;
    }

    /// <summary>A failover or a long silence can remove a declaration.</summary>
    public Task DeclareAgainAsync(CancellationToken stopping) => Task.WhenAll(declarations.Values.Select(async request =>
    {
        try
        {
            await link.CallAsync<Reply>("Declare", request, stopping);
        }
        catch (CustodyException error)
        {
            callbacks.Report(error);
        }
    }));
}

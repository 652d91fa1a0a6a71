"""Words that mean the same to any business, in English and Italian.

Small embedding models know few such pairs: to them `warranty` is nearer to `polished` than to
`guarantee`. No trade's own terms belong here.
"""

# A line for each meaning; an indented one goes on. Words are compared by their stems.
_MEANINGS = """
open opening close closed closing shut hours aperto apertura aprite chiuso chiusura chiudete orario
    orari
holiday holidays vacation closed closure ferie vacanze chiuso chiusura
guarantee guaranteed warranty garanzia garantito
parking park car parcheggio parcheggiare macchina auto posteggio
card cards visa mastercard amex debit credit contactless carta carte bancomat pos credito
cash contanti
pay payment paid pago paga pagate pagare pagamento pagamenti saldare
transfer bonifico
deposit upfront advance front downpayment caparra acconto anticipo cauzione
instalments installments finance financing spread rata rate rateale rateizzare dilazionare
    finanziamento
discount discounts cheaper reduced reduction concession sconto sconti riduzione ridotto
    agevolazioni
cancel cancellation cancelling annullare annullo disdire disdico disdice disdetta cancellare
    cancellazione
reschedule postpone move spostare rimandare posticipare
refund refunded money rimborso rimborsare soldi
return returns exchange reso resi restituire cambio
book booking reserve reservation appointment prenotare prenotazione appuntamento
delivery deliver shipping ship send post consegna consegnate spedizione spedite domicilio
collect collection pickup pick ritiro ritirare asporto takeaway
child children kid kids toddler son daughter baby junior bambino bambini bimbo bimbi figlio figlia
    ragazzi
student students university college studente studenti universita universitario
senior seniors pensioner retired elderly anziani pensionati over
pet pets animal animals animale animali dog dogs puppy cane cani cagnolino
pet pets animal animals animale animali cat cats kitten gatto gatti micio
wheelchair disabled accessible accessibility disabile disabili carrozzina rotelle accessibile
    barriere
wifi internet wireless connessione
rent rental hire borrow noleggio noleggiare affitto affittare
repair fix mend riparazione riparare aggiustare sistemare
replace replacement change new swap sostituzione sostituire cambio cambiare nuovo
remove removal rip rimozione rimuovere togliere levare estrazione
install installation fit fitting lay installazione installare montaggio montare posa
clean cleaning wash washing pulizia pulire lavaggio lavare lavate igiene
lesson lessons class classes course learn lezione lezioni corso corsi imparare
quote estimate survey preventivo sopralluogo
consultation visit examination checkup consulenza visita controllo
membership subscription pass abbonamento tessera
join joining register registration enrol signup iscrizione iscriversi iscrivermi
trial try taster prova provare
monthly month mensile mese mesi
annual annually yearly year annuale anno annuo
weekly week settimanale settimana
single one alone singolo singola solo sola
double couple 2 doppio doppia coppia matrimoniale
full complete whole entire completo intero totale
basic standard simple base semplice
small little piccolo
large big grande
minimum smallest least minimo almeno
maximum largest most massimo
extra additional supplement surcharge aggiunto aggiuntivo supplemento
urgent emergency express urgenza urgente emergenza
gift voucher present regalo buono
room bedroom camera stanza
lunch pranzo
dinner supper evening cena cene sera sere serale
breakfast colazione
smoke smoking fumare fumo sigaretta
insurance insured assicurazione assicurato
invoice receipt fattura ricevuta
vat iva
include included exclude excluded incluso compreso escluso
group groups party gruppo gruppi comitiva
private individual privato individuale
age old eta
area areas region county zona zone provincia dintorni
summer estate giugno luglio agosto june july august
"""
GROUPS = [line.split() for line in _MEANINGS.strip().replace("\n ", " ").splitlines()]
